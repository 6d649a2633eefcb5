package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/translate"
)

// read reads the source, its backends and its mirrors.
func (p *mirrorPass) read(ctx context.Context) (err error) {
	p.existing, err = apply.Gather(ctx, p.Target, nil, p.pruneOptions())
	if err != nil || len(p.at) == 0 {
		return err
	}
	p.source, err = getOrNil(ctx, p.Source, p.key)
	if p.source == nil && err == nil {
		// A cache that is still filling, or that filters, also says that it is missing.
		p.source, err = getOrNil(ctx, p.Source.Uncached(), p.key)
	}
	if p.source == nil {
		return err
	}

	// Each mirror gets a copy of the ports, so count them before any is made.
	portsOnly := &corev1.Service{Spec: corev1.ServiceSpec{Ports: p.source.Spec.Ports}}
	tooLarge := policy.ValidateSetSize(slices.Repeat([]*corev1.Service{portsOnly}, len(p.at)), field.NewPath("at"))
	if len(tooLarge) > 0 {
		return rules.AsError(tooLarge)
	}
	if err := p.readBackends(ctx); err != nil {
		return err
	}
	if p.Options.Cluster == "" {
		if err := p.checkSourceIsHere(ctx); err != nil {
			return err
		}
	}
	// Only the pods of our own cluster have addresses that no one could choose.
	arePodsHere := len(p.source.Spec.Selector) > 0 && p.Options.Cluster == ""
	if p.Endpoints.Allow == nil && len(p.backends) > 0 && !arePodsHere {
		return rules.AsError(field.ErrorList{field.Required(field.NewPath("Endpoints", "Allow"), policy.AllowRequired)})
	}
	if p.Endpoints.Allow == nil {
		p.Endpoints.Allow = endpoints.AnyAddress
	}
	return nil
}

// readBackends asks the server too before it takes the source to have none.
func (p *mirrorPass) readBackends(ctx context.Context) error {
	readFrom := func(list func(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error)) error {
		live, err := list(ctx, p.key.Namespace, shape.SliceSelector(p.key.Name))
		if err != nil {
			return fmt.Errorf("list the EndpointSlices of Service %s: %w", p.key, err)
		}
		p.backends, err = translate.MirrorBackends(p.source, live, p.Options)
		p.isUnread = errors.Is(err, sourcemark.ErrUnread)
		if p.isUnread {
			return nil
		}
		return err
	}
	err := readFrom(p.SourceSlices.ListSlices)
	if err != nil || len(p.backends) > 0 || shape.IsExternalName(&p.source.Spec) {
		return err
	}
	return readFrom(p.SourceSlices.ListSlicesUncached)
}

// checkSourceIsHere returns an error unless the mirrors' cluster has the very source that we read.
func (p *mirrorPass) checkSourceIsHere(ctx context.Context) error {
	if cached, _ := getOrNil(ctx, p.Target, p.key); cached != nil && cached.UID == p.source.UID {
		return nil
	}
	return p.checkOneCluster(ctx, p.key)
}

// checkOneCluster returns an error unless both servers give the same answer about a Service.
// Mirrors of two clusters that have no names would be taken for each other's.
func (p *mirrorPass) checkOneCluster(ctx context.Context, key types.NamespacedName) error {
	var answers []types.UID
	for _, client := range []apply.Client{p.Source, p.Target} {
		switch svc, err := getOrNil(ctx, client.Uncached(), key); {
		case apierrors.IsForbidden(err):
			answers = append(answers, "forbidden")
		case err != nil:
			return err
		case svc == nil:
			answers = append(answers, "missing")
		default:
			answers = append(answers, svc.UID)
		}
	}
	if answers[0] == answers[1] {
		return nil
	}
	const problem = "the mirrors are in another cluster than their source: name the source's, and they are taken over in place"
	return rules.AsError(field.ErrorList{field.Required(field.NewPath("Options", "Cluster"), problem)})
}
