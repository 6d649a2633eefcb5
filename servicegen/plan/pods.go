package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// rollouts has the reason for each Service that waits for its old pods to go.
type rollouts map[types.NamespacedName]string

// followPods returns what each member should be, given the pods that it has now.
// A member that is there only for old pods, which need nothing of it, is left out.
func (p *planner) followPods(live map[types.NamespacedName]*corev1.Service) ([]Member, rollouts) {
	var set []Member
	var waiting rollouts
	for i, member := range p.set {
		key := shape.Key(member.Service)
		followed := p.merger.follow(member.Service, live[key])
		if set == nil && followed.Service == member.Service {
			continue // Most passes copy nothing.
		}
		if set == nil {
			set = append(make([]Member, 0, len(p.set)), p.set[:i]...)
			waiting = rollouts{}
		}
		member.asGiven = member.Service
		if member.Service = followed.Service; member.Service != nil {
			set = append(set, member)
		}
		if followed.HasOldPods || len(followed.Held) > 0 || len(followed.Drops) > 0 {
			waiting[key] = rolloutReason(followed)
		}
	}
	if set == nil {
		return p.set, nil
	}
	return set, waiting
}

func (m *merger) follow(desired, live *corev1.Service) podtemplate.Followed {
	if len(desired.Spec.Ports) > policy.MaxPorts {
		return podtemplate.Followed{Service: desired}
	}
	if live != nil && live.DeletionTimestamp != nil {
		live = nil
	}
	return podtemplate.Follow(desired, live, m.writer())
}

func (m *merger) writer() podtemplate.Writer {
	return podtemplate.Writer{Overlay: m.overlay, HasNextPass: m.claim != nil}
}

// followAlone is followPods for [Merge], and edits m to store the note of the result. It returns
// desired for a Service that is no longer needed, since Merge cannot prune.
func (m *merger) followAlone(desired, live *corev1.Service) *corev1.Service {
	if desired == nil {
		return nil
	}
	followed := cmp.Or(m.follow(desired, live).Service, desired)
	// With no claim to go by, a note that live has may be that of another writer.
	m.notesPods = m.recordKey != "" && followed.Annotations[podtemplate.Annotation] != "" &&
		m.Scope.manages(FieldPorts, "")
	return followed
}

func rolloutReason(followed podtemplate.Followed) string {
	reason := "moves to other pods during a rollout"
	switch {
	case len(followed.Held) > 0:
		reason = "keeps " + joinFirstFew(followed.Held) + " until the old pods are gone"
	case followed.HasOldPods:
		reason = "follows a rollout that changes the pods' ports"
	}
	return reason + announcement(followed.Drops)
}

// addWaits returns steps with a wait after those of each Service that has old pods. No watch
// need show when they go.
func (r rollouts) addWaits(steps []Step) []Step {
	if len(r) == 0 {
		return steps
	}
	all := make([]Step, 0, len(steps)+len(r))
	for i, step := range steps {
		isLast := i == len(steps)-1 || steps[i+1].Key != step.Key
		reason := r[step.Key]
		if reason == "" || !isLast || step.Action == Wait || step.Err != nil || step.IsHeld {
			all = append(all, step)
			continue
		}
		if step.Action == None {
			step.Reason = "needs no write yet"
		}
		all = append(all, step, step.waiting(policy.RolloutPoll, reason))
	}
	return all
}

// podsNoteSettled reports whether writePodsNote would leave live as it is.
func (m *merger) podsNoteSettled(desired, live *corev1.Service) bool {
	return !m.notesPods || m.shared ||
		podtemplate.Stored(desired) == live.Annotations[podtemplate.Annotation]
}

// writePodsNote edits body to carry the note of the pods that desired has, if any. While another
// owner shares the Service no one may change its ports, so the note stays too.
func (m *merger) writePodsNote(body, desired *corev1.Service) {
	if !m.notesPods || m.shared || podtemplate.IsNewer(body) {
		return
	}
	if _, isNoted := podtemplate.Read(desired); isNoted {
		body.Annotations = keys.Put(body.Annotations, podtemplate.Annotation, podtemplate.Stored(desired))
		return
	}
	delete(body.Annotations, podtemplate.Annotation)
	body.Annotations = keys.NilIfEmpty(body.Annotations)
}
