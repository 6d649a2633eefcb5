package controllerruntime

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/translate/syncer"
)

// sourceIndex is an index of the cached mirrors by their sources.
const sourceIndex = "source"

// AddMirrors adds a controller that gives each Service of the manager's cluster, but for default/kubernetes
// and other mirrors, a mirror at each of its places in the other cluster. A nil config means the manager's own.
//
// Leave the four clients of mirrors empty. Its Endpoints.Manager is also the controller's name. The places
// must depend on the source alone, which they must not edit.
//
// The controller watches the Services and slices of both sides, records Events on the sources, and retries.
// It looks at every mirror at the start and every ten minutes. docs/backends.md lists the rights that it needs.
func AddMirrors(
	mgr manager.Manager,
	other *rest.Config,
	mirrors syncer.Mirrors,
	places func(source *corev1.Service) []types.NamespacedName,
) error {
	switch {
	case places == nil:
		return errors.New("the function for the places is nil")
	case other != nil && mirrors.Options.Cluster == "":
		return errors.New("mirrors in another cluster need Options.Cluster, a name for their sources' cluster")
	case mirrors.Source != nil || mirrors.Target != nil || mirrors.SourceSlices != nil || mirrors.TargetSlices != nil:
		return errors.New("the clients of the mirrors must be empty, as AddMirrors makes them")
	}
	name := mirrors.Endpoints.Manager
	if errs := policy.ValidateManager(name, field.NewPath("Endpoints", "Manager")); len(errs) > 0 {
		return errs.ToAggregate()
	}
	sources, err := New(mgr, Options{Name: name})
	if err != nil {
		return err
	}
	targets, err := addTargetCluster(
		mgr,
		other,
		name,
		mirrors.Namespaces,
		labels.SelectorFromSet(labels.Set{sourcemark.MirrorLabel: "true"}),
	)
	if err != nil {
		return err
	}
	mirrors.Source, mirrors.Target = sources.Client(), targets.client
	c := &mirrorController{mirrors: mirrors, places: places, sources: sources, targets: targets}
	err = targets.cache.IndexField(
		context.Background(),
		&corev1.Service{},
		sourceIndex,
		func(mirror client.Object) []string {
			var keys []string
			for _, request := range c.sourceOfMirror(context.Background(), mirror) {
				keys = append(keys, request.String())
			}
			return keys
		},
	)
	if err != nil {
		return fmt.Errorf("index the mirrors by their sources: %w", err)
	}
	enqueue := handler.EnqueueRequestsFromMapFunc
	return builder.ControllerManagedBy(mgr).Named(name).
		For(&corev1.Service{}).
		Watches(&discoveryv1.EndpointSlice{}, enqueue(serviceOfSlice)).
		WatchesRawSource(source.Kind[client.Object](targets.cache, &corev1.Service{}, enqueue(c.sourceOfMirror))).
		WatchesRawSource(source.Kind[client.Object](targets.cache, &discoveryv1.EndpointSlice{}, enqueue(c.sourceOfMirrorsSlice))).
		Complete(c)
}

type mirrorController struct {
	mirrors syncer.Mirrors
	places  func(source *corev1.Service) []types.NamespacedName
	sources *Services
	targets targetCluster
}

func (c *mirrorController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var mirrors corev1.ServiceList
	if err := c.targets.cache.List(ctx, &mirrors, client.MatchingFields{sourceIndex: request.String()}); err != nil {
		return reconcile.Result{}, err
	}
	var existing []types.NamespacedName
	for i := range mirrors.Items {
		existing = append(existing, client.ObjectKeyFromObject(&mirrors.Items[i]))
	}
	svc, at, err := c.placesOf(ctx, reader{from: c.sources.client}, request.NamespacedName, existing)
	if err == nil && !sets.New(at...).HasAll(existing...) {
		// A cache never decides a delete.
		svc, at, err = c.placesOf(ctx, c.mirrors.Source.Uncached(), request.NamespacedName, existing)
	}
	if err != nil || len(at)+len(existing) == 0 {
		return reconcile.Result{}, err
	}
	result, err := c.mirrors.Reconcile(ctx, request.NamespacedName, at)
	return c.sources.Report(svc, result, err)
}

// placesOf returns a source, or nil, and where its mirrors should be.
func (c *mirrorController) placesOf(
	ctx context.Context, from apply.Reader, key types.NamespacedName, existing []types.NamespacedName,
) (*corev1.Service, []types.NamespacedName, error) {
	svc, err := from.Get(ctx, key)
	switch {
	case apierrors.IsNotFound(err):
		return nil, existing, nil // They stay for their grace.
	case err != nil:
		return nil, nil, err
	case isAPIServer(key), sourcemark.IsMirror(svc):
		return svc, nil, nil
	}
	return svc, c.places(svc), nil
}

func serviceOfSlice(_ context.Context, slice client.Object) []reconcile.Request {
	key := types.NamespacedName{Namespace: slice.GetNamespace(), Name: slice.GetLabels()[discoveryv1.LabelServiceName]}
	if key.Name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: key}}
}

// sourceOfMirror returns nothing for the mirror of another cluster or manager.
func (c *mirrorController) sourceOfMirror(_ context.Context, mirror client.Object) []reconcile.Request {
	ours := ownership.Policy{Reference: ownership.NoReference, Marker: ownership.InSet(c.mirrors.Endpoints.Manager)}
	for _, owner := range ownership.OwnersOf(mirror, schema.GroupKind{Kind: "Service"}) {
		claim, err := ownership.NewClaim(owner, ours)
		if err != nil || owner.Cluster != c.mirrors.Options.Cluster {
			continue
		}
		if _, err := claim.Judge(mirror); err == nil {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: owner.Namespace, Name: owner.Name}}}
		}
	}
	return nil
}

func (c *mirrorController) sourceOfMirrorsSlice(ctx context.Context, slice client.Object) []reconcile.Request {
	for _, request := range serviceOfSlice(ctx, slice) {
		var mirror corev1.Service
		// A mirror that the cache lacks has an event of its own.
		if c.targets.cache.Get(ctx, request.NamespacedName, &mirror) == nil {
			return c.sourceOfMirror(ctx, &mirror)
		}
	}
	return nil
}
