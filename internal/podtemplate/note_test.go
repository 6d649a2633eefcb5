package podtemplate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/shape"
)

func noted(text string) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"svckit/pods": text}}}
}

func TestTheFormatOfANote(t *testing.T) {
	http := podtemplate.Port{Name: "http", ID: shape.PortID{Number: 8080, Protocol: corev1.ProtocolTCP}, IsExposed: true}
	dns := podtemplate.Port{ID: shape.PortID{Number: 53, Protocol: corev1.ProtocolUDP}}
	marked := func(naming podtemplate.Naming) podtemplate.Note {
		port := http
		port.Naming = naming
		return podtemplate.Note{Templates: []podtemplate.Template{{port}}}
	}
	for text, note := range map[string]podtemplate.Note{
		"v1;ports=http:8080/TCP*~":              marked(podtemplate.MayBeLacking),
		"v1;ports=http:8080/TCP*?":              marked(podtemplate.MayNotResolve),
		"v1;ports=http:8080/TCP*#":              marked(podtemplate.ByNumber),
		"v1;ports=":                             {Templates: []podtemplate.Template{nil}},
		"v1;ports=http:8080/TCP*,:53/UDP":       {Templates: []podtemplate.Template{{http, dns}}},
		"v1;ports=:53/UDP;ports=http:8080/TCP*": {Templates: []podtemplate.Template{{dns}, {http}}},
		"v1;ports=;rollout=a%2Fb=c%3Bportless;containers;portless": {
			Templates: []podtemplate.Template{nil},
			Rollout: &podtemplate.Rollout{
				Labels: map[string]string{"a/b": "c;portless"}, ExposesContainers: true, IsPortless: true,
			},
		},
	} {
		assert.Equal(t, text, note.String())
		read, ok := podtemplate.Read(noted(text))
		assert.True(t, ok, text)
		assert.Equal(t, note, read)
	}
}

func TestAnUnreadableNoteIsNone(t *testing.T) {
	for name, text := range map[string]string{
		"empty":              "",
		"newer":              "v2;ports=",
		"no template":        "v1;rollout=",
		"no number":          "v1;ports=http",
		"an unknown section": "v1;ports=;more",
		"too many ports":     "v1;ports=:1/TCP" + strings.Repeat(",:1/TCP", podtemplate.MaxPorts),
		"too many templates": "v1" + strings.Repeat(";ports=", 9),
	} {
		_, ok := podtemplate.Read(noted(text))
		assert.False(t, ok, name)
	}
}
