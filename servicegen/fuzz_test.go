package servicegen_test

import (
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/strategic"
)

func requireOnePrintableLine(t *testing.T, err error) {
	t.Helper()
	require.False(t, strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }), "%q", err)
}

// A patch gives a valid Service that keeps what is closed or locked, or an error of one line.
func FuzzPatch(f *testing.F) {
	seeds := []string{
		`{"~kkkkkkkkkkkkkkkkkkkkkkkkkkkkkk~": [~null,~null]}`,
		`{"a": ~{"k":~ [~null,~null] ~}~}`,
		`{"a": ~[null,~ null ~]~}`,
		`{"metadata": {"managedFields": [{"fieldsV1": ~{"k":~ {} ~}~}]}}`,
		`{"metadata": {"ownerReferences": [~{"uid":"#"},~{}], "finalizers": [~"#",~""]}}`,
		`{"metadata": {"ownerReferences": [~{},~{}]}}`,
		`{"metadata": {"labels": {~"#!":"!",~"~kkkkkkkkkk~":""}}}`,
		`{"metadata": {"annotations": {~"#":1,~"a\n":2}}}`,
		`{"metadata": {"annotations": {"service.beta.kubernetes.io/load-balancer-source-ranges": "~,~"}}}`,
		`{"spec": {"selector": {~"#":"",~"app":null}}}`,
		`{"spec": {"type": "LoadBalancer", "loadBalancerSourceRanges": [~"",~""]}}`,
		`{"spec": {"ports": [~{},~{}]}}`,
		`{"spec": {"ports": [~1,~1]}}`,
		`{"spec": {"ports": [~{"name":"p#","port":1#,"targetPort":"grpc"},~{"name":"client","port":443}]}}`,
		`{"spec": {"ports": [~{"port":1,"protocol":"#"},~{"port":1}], "$setElementOrder/ports": [~{"port":1},~{"port":1}]}}`,
		`{"spec": {"ports": [{"port":2379,"$patch":"delete"}], "$retainKeys": [~"#",~"ports"], "$patch": "\u001b~x~"}}`,
		`{"spec": {"$deleteFromPrimitiveList/externalIPs": [~"#",~""], "externalIPs": [~"#",~""]}}`,
	}
	opts := servicegen.OverrideOptions{Ignore: fieldList{plan.FieldTargetPorts, plan.FieldNodePorts}}
	base := etcd()
	fixture.FuzzInLinearMemory(f, 2500, seeds, func(t *testing.T, patch string) {
		for _, apply := range []overrideFunc{servicegen.ApplyOverride, strategic.ApplyOverride} {
			got, err := apply(base, servicegen.Override{Patch: []byte(patch)}, opts)
			if err != nil {
				requireOnePrintableLine(t, err)
				continue
			}
			require.Empty(t, servicegen.Validate(got, servicegen.ValidateOptions{}))
			require.Equal(t, base.Spec.Selector, got.Spec.Selector)
			require.Empty(t, got.Spec.ExternalIPs)
			for _, port := range got.Spec.Ports {
				require.Equal(t, "grpc", port.TargetPort.StrVal)
				require.Contains(t, []int32{0, 30001}, port.NodePort)
			}
		}
	})
}

// An unstructured workload gives valid Services, or an error of one line.
func FuzzWorkload(f *testing.F) {
	const (
		head = `{"apiVersion":"apps.kruise.io/v1beta1","kind":"StatefulSet","metadata":{"name":"a","uid":"1"},"spec":{`
		pods = `"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[`
	)
	seeds := []string{
		head + `"selector":{"a":"b"},` + pods + `{"ports":[~{"containerPort":1#},~{"name":"\n","containerPort":1}]}]}}}}`,
		head + `"selector":{"a":"b"},"serviceName":"~a~",` + pods + `~{},~{"ports":[~{},~{}]}]}}}}`,
		head + `"selector":{"a":"b"},"reserveOrdinals":[~[],~"1-2"],` + pods + `~1,~1]}}}}`,
		head + `"selector":{~"#!":"!",~"\u001b~kkkkkkkk~":""},` + pods + `{"ports":[{"containerPort":1}]}]}}}}`,
		head + `"selector":{"matchExpressions":[~{},~{"key":"~k~"}]},` + pods + `{"ports":[{"containerPort":1}]}]}}}}`,
		head + `"selector":{"matchLabels":{},"a\n":~{"k":~1~}~},` + pods + `{}]}}}}`,
	}
	fixture.FuzzInLinearMemory(f, 1000, seeds, func(t *testing.T, manifest string) {
		obj := &unstructured.Unstructured{}
		if utiljson.Unmarshal([]byte(manifest), &obj.Object) != nil {
			return
		}
		w, err := servicegen.FromObject(obj)
		if err != nil {
			requireOnePrintableLine(t, err)
			return
		}
		services, err := servicegen.Generate(
			w,
			servicegen.Options{Inherit: servicegen.Inherit{Labels: true, Annotations: true}},
		)
		if err != nil {
			requireOnePrintableLine(t, err)
		}
		for _, svc := range services {
			require.Empty(t, servicegen.Validate(svc, servicegen.ValidateOptions{}))
		}
	})
}
