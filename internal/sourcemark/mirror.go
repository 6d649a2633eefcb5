package sourcemark

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MirrorLabel marks a mirror and its EndpointSlices, so that neither is ever taken
// for a source. It is part of the desired Service, and so lacks the prefix of the
// keys that a plan keeps for itself.
const MirrorLabel = "mirror.svckit/replica"

// ErrUnread says that a mirror has to wait for the slices of its source.
var ErrUnread = errors.New("the source selects pods, but its EndpointSlices are missing or have its old ports")

// IsMirror reports whether a Service or an EndpointSlice has [MirrorLabel].
func IsMirror(obj metav1.Object) bool {
	_, marked := obj.GetLabels()[MirrorLabel]
	return marked
}
