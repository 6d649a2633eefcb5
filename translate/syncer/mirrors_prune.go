package syncer

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

const (
	// missingAnnotation is on a mirror whose source is gone, and has the time since which it is. It is
	// stored so that neither a restart nor a new Mirrors value starts the grace again.
	missingAnnotation = policy.KeyPrefix + "source-missing"
	// mirrorGrace is long enough for a delete and a create, and short, as the mirror's backends are frozen.
	mirrorGrace = 30 * time.Second
)

// prune deletes the mirrors that are not wanted, whatever became of the others: each serves its own clients.
func (p *mirrorPass) prune(ctx context.Context) {
	wanted := sets.New(p.at...)
	isUnwanted := func(mirror *corev1.Service) bool { return p.source == nil || !wanted.Has(shape.Key(mirror)) }
	if !slices.ContainsFunc(p.existing, isUnwanted) {
		return
	}
	if p.Options.Cluster == "" && p.source == nil {
		// There is no source by which to tell, but each cluster has this Service.
		apiServer := types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
		if err := p.checkOneCluster(ctx, apiServer); err != nil {
			p.add(apply.Result{}, err)
			return
		}
	}
	// This would delete them all, and reads them from the server.
	deletes, err := apply.Plan(ctx, p.Target, nil, p.pruneOptions())
	if err != nil {
		p.add(apply.Result{}, err)
		return
	}
	for _, step := range deletes.Steps {
		switch {
		case !wanted.Has(step.Key):
			p.run(ctx, step)
		case p.source == nil && step.Action == plan.Delete:
			p.run(ctx, p.afterGrace(step)...)
		}
	}
}

// afterGrace returns the delete of a mirror whose source is gone, or the steps that put it off.
func (p *mirrorPass) afterGrace(deletion plan.Step) []plan.Step {
	mirror, now := deletion.Live, p.clock()
	var steps []plan.Step
	since, err := time.Parse(time.RFC3339, mirror.Annotations[missingAnnotation])
	if err != nil || since.After(now.Add(mirrorGrace)) {
		since = now
		noted := mirror.DeepCopy()
		metav1.SetMetaDataAnnotation(&noted.ObjectMeta, missingAnnotation, now.UTC().Format(time.RFC3339))
		const reason = "notes that its source is gone"
		steps = append(steps, plan.Step{Action: plan.Update, Key: deletion.Key, Live: mirror, Service: noted, Reason: reason})
	}
	left := since.Add(mirrorGrace).Sub(now)
	if left <= 0 {
		return []plan.Step{deletion}
	}
	const reason = "its source may be about to be created again"
	return append(steps, plan.Step{Action: plan.Wait, Key: deletion.Key, Live: mirror, Wait: left, Reason: reason})
}

// endGrace takes the note off a mirror whose source is back.
func (p *mirrorPass) endGrace(ctx context.Context, mirror *corev1.Service) {
	if !metav1.HasAnnotation(mirror.ObjectMeta, missingAnnotation) {
		return
	}
	body := mirror.DeepCopy()
	delete(body.Annotations, missingAnnotation)
	p.run(
		ctx,
		plan.Step{Action: plan.Update, Key: shape.Key(mirror), Live: mirror, Service: body, Reason: "its source is back"},
	)
}
