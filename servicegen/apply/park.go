package apply

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/plan"
)

// updateByParking moves a Service off its node ports, in the two updates that the server needs
// for that: one that parks the numbers on spare ports, and one that drops those.
func (r *runner) updateByParking(ctx context.Context, step plan.Step) (*corev1.Service, error) {
	parked, err := r.update(ctx, step.Live, step.Parking)
	if err != nil {
		return nil, err
	}
	body := parked.DeepCopy()
	body.Spec.Ports = portdiff.Merge(step.Service.Spec.Ports, parked.Spec.Ports)
	return r.update(ctx, parked, body)
}

// nodePortTries bounds the search for a free node port. Each try is an update that changes
// nothing if it is refused.
const nodePortTries = 100

// updateToFreeNodePort moves a lone unnamed port off its node port. The server picks a new number
// only for a port that is renamed or gets a neighbour, so this has to find one.
func (r *runner) updateToFreeNodePort(ctx context.Context, step plan.Step) (*corev1.Service, error) {
	pinned := r.pinnedNodePorts()
	pool := defaultNodePorts
	body := step.Service.DeepCopy()
	start := names.Sum(step.Key.Namespace, step.Key.Name, step.Live.ResourceVersion)
	err := errors.New("the desired Services pin all that were tried")
	for try := range uint64(nodePortTries) {
		number := pool.pick(start + try)
		if pinned.Has(number) {
			continue
		}
		body.Spec.Ports[0].NodePort = number
		var stored *corev1.Service
		stored, err = r.update(ctx, step.Live, body)
		if !apierrors.IsInvalid(err) {
			return stored, err
		}
		if told, isTold := nodePortRangeIn(err); isTold {
			pool = told
		} else if !strings.Contains(err.Error(), "already allocated") {
			return nil, err
		}
	}
	return nil, fmt.Errorf("find a free node port: %w", err)
}

// pinnedNodePorts returns the numbers that a Service of the plan has or is to get.
func (r *runner) pinnedNodePorts() sets.Set[int32] {
	pinned := sets.New[int32]()
	for i := range r.steps {
		for _, svc := range []*corev1.Service{r.steps[i].Live, r.steps[i].Service, r.steps[i].Successor} {
			if svc == nil {
				continue
			}
			for _, allocation := range shape.Allocations(&svc.Spec) {
				pinned.Insert(allocation.NodePort)
			}
		}
	}
	return pinned
}

// nodePortRange includes both of its ends.
type nodePortRange struct{ first, last int32 }

var defaultNodePorts = nodePortRange{30000, 32767}

// pick returns the nth number, and wraps around. Like the server, it leaves the bottom of a large
// range to those who pin a number.
func (r nodePortRange) pick(n uint64) int32 {
	const keptForPins = 128
	size := uint64(r.last-r.first) + 1
	if size > 2*keptForPins {
		size -= keptForPins
	}
	// A prime step reaches every number, and gets out of a run of taken ones.
	const step = 65537
	return r.last - int32(n%size*step%size)
}

// rangePattern matches the server's words for a node port outside its range. Nothing else tells the range.
var rangePattern = regexp.MustCompile(`range of valid ports is (\d+)-(\d+)`)

func nodePortRangeIn(err error) (nodePortRange, bool) {
	match := rangePattern.FindStringSubmatch(err.Error())
	if match == nil {
		return nodePortRange{}, false
	}
	first, firstErr := strconv.ParseUint(match[1], 10, 16)
	last, lastErr := strconv.ParseUint(match[2], 10, 16)
	return nodePortRange{int32(first), int32(last)}, firstErr == nil && lastErr == nil && first <= last
}
