package plan

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/ownership"
)

// MoveOutOptions adjust [MoveOut].
type MoveOutOptions struct {
	// ApplyManager is for a return to server-side apply. It names the field manager
	// of that code, under which your client must have written too. What we wrote then
	// counts as applied by it, so that it can remove a port or key that we added.
	ApplyManager string
}

// MoveOut plans the updates that take svckit's labels and annotations off our Services,
// before other code takes them over. Owner references, your own keys and the spec stay,
// and nothing is created or deleted. Stop reconciling first, or the keys come back.
//
// Its other arguments are those of [Compute], and it fails where that would. It
// covers the desired Services, even those that are held or in error, and, with Options.Prune, the others that have our claim.
// A desired Service that belongs to another owner is a conflict.
func MoveOut(desired, live []*corev1.Service, opts Options, moveOut MoveOutOptions, members ...Member) (Plan, error) {
	p, err := newPlanner(desired, opts, members...)
	if err != nil {
		return Plan{}, err
	}
	liveByKey := make(map[types.NamespacedName]*corev1.Service, len(live))
	if err := index(live, liveByKey); err != nil {
		return Plan{}, err
	}
	listedReferences := make(map[types.NamespacedName][]metav1.OwnerReference, len(p.set))
	for _, svc := range servicesOf(p.set) {
		listedReferences[shape.Key(svc)] = svc.OwnerReferences
	}

	var steps []Step
	for _, svc := range sortedByKey(liveByKey) {
		listed, isDesired := listedReferences[shape.Key(svc)]
		judgement, err := p.judge(listed, svc)
		isOurs := judgement.Verdict == ownership.Ours || judgement.Verdict == ownership.Reclaimable
		switch {
		case isOurs && (isDesired || p.prunesIn(svc.Namespace)):
			steps = append(steps, moveOutStep(svc, p.withoutOurKeys(svc, judgement.Shared), moveOut))
		case isDesired && judgement.Verdict == ownership.Foreign:
			steps = append(steps, refusalFor(shape.Key(svc), svc, err))
		}
	}
	return Plan{Steps: steps}, nil
}

// withoutOurKeys returns a copy of svc without the bookkeeping. While other sharers
// remain, that is only the keys that end in our own suffix.
func (p *planner) withoutOurKeys(svc *corev1.Service, shared bool) *corev1.Service {
	isOurs := func(key, _ string) bool {
		return policy.IsBookkeeping(key) && (!shared || strings.HasSuffix(key, p.sharerSuffix()))
	}
	svc = svc.DeepCopy()
	maps.DeleteFunc(svc.Labels, isOurs)
	maps.DeleteFunc(svc.Annotations, isOurs)
	delete(svc.Annotations, p.merger.recordKey)
	svc.Labels = keys.NilIfEmpty(svc.Labels)
	svc.Annotations = keys.NilIfEmpty(svc.Annotations)
	return svc
}

func moveOutStep(live, body *corev1.Service, opts MoveOutOptions) Step {
	changes := diff(live, body)
	if opts.ApplyManager != "" && handToApply(body, opts.ApplyManager) {
		manager := text.Printable(opts.ApplyManager)
		changes = append(changes, Change{"metadata.managedFields", "updated by " + manager, "applied by " + manager})
	}
	step := Step{Action: None, Key: shape.Key(live), Live: live.DeepCopy(), Reason: "has none of svckit's keys"}
	if len(changes) > 0 {
		step.Action = Update
		step.Reason = "moves out and changes " + summarize(changes)
		step.Service = body
		step.Changes = changes
	}
	return step
}
