package apply_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// dataplane is a server with pods, a model of the EndpointSlice controller and one of kube-proxy.
// It is a client that looks for a gap after each write.
type dataplane struct {
	*servicetest.Server
	t *testing.T
	// pods has all that ever ran. One that is stopping still answers, but is no longer selected.
	pods []pod
	// watched has the ports that must be served, and gaps says when one was not.
	watched []watchedPort
	gaps    []string
	// lag is how many lists of slices are answered before the controller catches up with a write.
	lag, listsSinceWrite int
	// crashAt, if set, is the write of a pass from which on every request fails.
	crashAt, writesInPass int
	crash                 context.CancelFunc
}

type pod struct {
	ip         string
	labels     labelSet
	ports      containerPorts
	isStopping bool
}

type watchedPort struct {
	service string
	number  int32
}

var errCrashed = errors.New("the process is dead")

func newDataplane(t *testing.T) *dataplane {
	return &dataplane{Server: servicetest.NewServer(servicetest.Options{}), t: t}
}

// reconcile makes a pass. The controller does not catch up after it.
func (d *dataplane) reconcile(desired []*corev1.Service, members ...apply.Member) (apply.Result, error) {
	ctx, cancel := context.WithCancel(d.t.Context())
	defer cancel()
	d.crash, d.writesInPass = cancel, 0
	defer func() { d.crashAt = 0 }()
	return apply.Reconcile(ctx, d, desired, options(), members...)
}

func (d *dataplane) startPod(r release) {
	podLabels := labelSet{"app": "web"}
	maps.Copy(podLabels, r.labels)
	d.pods = append(d.pods, pod{ip: fmt.Sprint("10.1.0.", len(d.pods)+1), labels: podLabels, ports: r.ports})
	d.catchUp()
}

func (d *dataplane) watch(service string, number int32) {
	require.True(d.t, d.serves(watchedPort{service, number}), "%s:%d is not served", service, number)
	d.watched = append(d.watched, watchedPort{service, number})
}

// serves reports whether kube-proxy has a backend for the port, and none that does not listen.
func (d *dataplane) serves(watched watchedPort) bool {
	routes := 0
	for _, svc := range d.Services() {
		at := slices.IndexFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == watched.number })
		if svc.Name != watched.service || at < 0 {
			continue
		}
		for _, slice := range d.Slices() {
			for _, port := range slice.Ports {
				if slice.Labels[discoveryv1.LabelServiceName] != svc.Name || *port.Name != svc.Spec.Ports[at].Name {
					continue
				}
				for _, endpoint := range slice.Endpoints {
					if d.refuses(endpoint.Addresses[0], *port.Port) {
						return false
					}
					routes++
				}
			}
		}
	}
	return routes > 0
}

// refuses is false for a backend that is no pod.
func (d *dataplane) refuses(ip string, number int32) bool {
	return slices.ContainsFunc(d.pods, func(p pod) bool {
		return p.ip == ip &&
			!slices.ContainsFunc(p.ports, func(c corev1.ContainerPort) bool { return c.ContainerPort == number })
	})
}

func (d *dataplane) lookForGaps(after string) {
	for _, watched := range d.watched {
		if !d.serves(watched) {
			d.gaps = append(d.gaps, fmt.Sprintf("%v after %s", watched, after))
		}
	}
}

// catchUp is the EndpointSlice controller. It gives each pod a slice of its own, and like the real
// one leaves those of a Service without a selector as they are.
func (d *dataplane) catchUp() {
	isKept := func(slice *discoveryv1.EndpointSlice) bool {
		svc := d.Service(types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
		return svc != nil &&
			(len(svc.Spec.Selector) == 0 || slice.Labels[discoveryv1.LabelManagedBy] != policy.SliceController)
	}
	for _, slice := range slices.DeleteFunc(d.Slices(), isKept) {
		key := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Name}
		require.NoError(d.t, d.Server.DeleteSlice(d.t.Context(), key, metav1.Preconditions{}))
	}
	for _, svc := range d.Services() {
		for i, p := range d.pods {
			if !p.isStopping && len(svc.Spec.Selector) > 0 &&
				labels.SelectorFromSet(svc.Spec.Selector).Matches(labels.Set(p.labels)) {
				require.NoError(d.t, d.SeedSlices(p.sliceFor(svc, fmt.Sprint(svc.Name, "-", i))))
			}
		}
	}
	d.listsSinceWrite = -1
	d.lookForGaps("the slices caught up")
}

func (p pod) sliceFor(svc *corev1.Service, name string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: svc.Namespace, Name: name, Labels: labelSet{
			discoveryv1.LabelServiceName: svc.Name, discoveryv1.LabelManagedBy: policy.SliceController,
		}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{p.ip}}},
	}
	for _, port := range svc.Spec.Ports {
		number := port.TargetPort.IntVal
		for _, declared := range p.ports {
			if declared.Name != "" && declared.Name == port.TargetPort.StrVal {
				number = declared.ContainerPort
			}
		}
		if number != 0 {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: ptr.To(port.Name), Port: ptr.To(number)})
		}
	}
	return slice
}

func (d *dataplane) hasCrashed() bool { return d.crashAt > 0 && d.writesInPass >= d.crashAt }

// write sends one write of the code under test.
func (d *dataplane) write(what string, send func() error) error {
	d.writesInPass++
	if d.hasCrashed() {
		d.crash()
		return errCrashed
	}
	err := send()
	d.listsSinceWrite = 0
	d.lookForGaps(what)
	return err
}

func (d *dataplane) EndpointsClient() apply.EndpointsClient { return d }

func (d *dataplane) Update(ctx context.Context, live, merged *corev1.Service) (stored *corev1.Service, err error) {
	err = d.write("an update of "+merged.Name, func() error {
		stored, err = d.Server.Update(ctx, live, merged)
		return err
	})
	return stored, err
}

func (d *dataplane) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (stored *discoveryv1.EndpointSlice, err error) {
	err = d.write("the create of "+slice.Name, func() error {
		stored, err = d.Server.CreateSlice(ctx, slice)
		return err
	})
	return stored, err
}

func (d *dataplane) UpdateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (stored *discoveryv1.EndpointSlice, err error) {
	err = d.write("an update of "+slice.Name, func() error {
		stored, err = d.Server.UpdateSlice(ctx, slice)
		return err
	})
	return stored, err
}

func (d *dataplane) DeleteSlice(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return d.write("the delete of "+key.Name, func() error { return d.Server.DeleteSlice(ctx, key, preconditions) })
}

func (d *dataplane) ListSlicesUncached(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	if d.listsSinceWrite >= d.lag {
		d.catchUp()
	} else if d.listsSinceWrite >= 0 {
		d.listsSinceWrite++
	}
	return d.Server.ListSlicesUncached(ctx, namespace, selector)
}

// requireNoBridge also checks that no Service notes one.
func (d *dataplane) requireNoBridge() {
	d.t.Helper()
	for _, slice := range d.Slices() {
		require.NotEqual(d.t, "bridge.svckit", slice.Labels[discoveryv1.LabelManagedBy])
	}
	for _, svc := range d.Services() {
		require.NotContains(d.t, svc.Annotations, "svckit/bridge")
	}
}
