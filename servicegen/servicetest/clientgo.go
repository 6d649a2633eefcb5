package servicetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// fakeClientset is the part of client-go's fake Clientset that Install uses. The type
// arguments are client-go's ObjectTracker and ReactionFunc.
type fakeClientset[T, R any] interface {
	Tracker() T
	PrependReactor(verb, resource string, reaction R)
}

// tracker is the part of client-go's ObjectTracker that Install uses.
type tracker interface {
	List(
		gvr schema.GroupVersionResource,
		gvk schema.GroupVersionKind,
		namespace string,
		opts ...metav1.ListOptions,
	) (runtime.Object, error)
	Create(gvr schema.GroupVersionResource, obj runtime.Object, namespace string, opts ...metav1.CreateOptions) error
	Update(gvr schema.GroupVersionResource, obj runtime.Object, namespace string, opts ...metav1.UpdateOptions) error
	Delete(gvr schema.GroupVersionResource, namespace, name string, opts ...metav1.DeleteOptions) error
}

// action is the part of client-go's Action that every request has.
type action interface {
	GetVerb() string
	GetNamespace() string
	GetSubresource() string
}

// These are what some requests have besides.
type (
	createAction interface {
		GetObject() runtime.Object
		GetCreateOptions() metav1.CreateOptions
	}
	updateAction interface {
		GetObject() runtime.Object
		GetUpdateOptions() metav1.UpdateOptions
	}
	patchAction interface {
		GetPatchType() types.PatchType
		GetPatch() []byte
		GetPatchOptions() metav1.PatchOptions
	}
	deleteAction interface {
		GetName() string
		GetDeleteOptions() metav1.DeleteOptions
	}
)

// Install puts the server behind client-go's fake clientset, which then sends it every
// request for a Service:
//
//	err := servicetest.Install(clientset, server)
//
// Go infers the type arguments, so this package need not import client-go.
// The Services that the clientset already has are seeded, and the error is that of
// [Server.Seed]. Watches and informers on the clientset see all that the server stores.
// Of patches, only JSON merge patches are supported, and of dry runs only those that create
// or change a Service.
//
// Add later fixtures with [Server.Seed], and not through the clientset's tracker. The clientset's
// Actions show a dry run as a write.
func Install[T tracker, A action, R ~func(A) (bool, runtime.Object, error)](
	clientset fakeClientset[T, R],
	server *Server,
) error {
	if clientset == nil || server == nil {
		return errors.New("both a clientset and a Server are needed")
	}
	if err := mirror(server, clientset.Tracker()); err != nil {
		return err
	}
	clientset.PrependReactor("*", "services", func(request A) (bool, runtime.Object, error) {
		answer, err := server.answer(request)
		if err != nil {
			return true, nil, err
		}
		return true, answer, nil
	})
	return nil
}

// mirror seeds the server from the tracker, and from then on keeps the tracker, which
// serves the watches, equal to the server.
func mirror(server *Server, objects tracker) error {
	resource := corev1.SchemeGroupVersion.WithResource("services")
	listed, err := objects.List(resource, corev1.SchemeGroupVersion.WithKind("Service"), metav1.NamespaceAll)
	if err != nil {
		return err
	}
	list, ok := listed.(*corev1.ServiceList)
	if !ok {
		return fmt.Errorf("the clientset lists its Services as a %T", listed)
	}
	// The tracker's order is random, and the order of seeding decides the addresses.
	slices.SortFunc(list.Items, func(a, b corev1.Service) int { return compareKeys(&a, &b) })
	for i := range list.Items {
		if err := server.Seed(&list.Items[i]); err != nil {
			return fmt.Errorf("the clientset's Service %s: %w", keyOf(&list.Items[i]), err)
		}
	}
	// The tracker fails only for a Service that it has or lacks against expectation.
	server.store.observe(func(key types.NamespacedName, stored *corev1.Service) {
		if stored == nil {
			_ = objects.Delete(resource, key.Namespace, key.Name)
			return
		}
		if err := objects.Update(resource, stored.DeepCopy(), key.Namespace); apierrors.IsNotFound(err) {
			_ = objects.Create(resource, stored.DeepCopy(), key.Namespace)
		}
	})
	return nil
}

// answer carries out one of client-go's actions, which have no context.
func (s *Server) answer(request action) (runtime.Object, error) {
	ctx := context.Background()
	key := types.NamespacedName{Namespace: request.GetNamespace()}
	if named, ok := request.(interface{ GetName() string }); ok {
		key.Name = named.GetName()
	}
	put, patch := s.Update, s.Patch
	isOfStatus := request.GetSubresource() == "status"
	switch subresource := request.GetSubresource(); subresource {
	case "":
	case "status":
		put, patch = s.UpdateStatus, s.PatchStatus
	default:
		return nil, notSupported(subresource)
	}

	switch request.GetVerb() {
	case "get":
		return s.Get(ctx, key)
	case "list":
		return s.listAll(ctx, key.Namespace)
	}
	switch request := request.(type) {
	case createAction:
		svc, err := bodyOf(request.GetObject(), key.Namespace)
		switch {
		case err != nil:
			return nil, err
		case len(request.GetCreateOptions().DryRun) > 0:
			return svc, s.DryRunCreate(ctx, svc)
		}
		return s.Create(ctx, svc)
	case updateAction:
		svc, err := bodyOf(request.GetObject(), key.Namespace)
		dryRun := request.GetUpdateOptions().DryRun
		if err == nil && len(dryRun) > 0 && !isOfStatus {
			return svc, s.DryRunUpdate(ctx, nil, svc)
		}
		if err := cmp.Or(err, refuseDryRun(dryRun)); err != nil {
			return nil, err
		}
		return put(ctx, nil, svc)
	case patchAction:
		if request.GetPatchType() != types.MergePatchType {
			return nil, notSupported(string(request.GetPatchType()))
		}
		dryRun := request.GetPatchOptions().DryRun
		if len(dryRun) > 0 && !isOfStatus {
			return s.DryRunPatch(ctx, key, request.GetPatch())
		}
		if err := refuseDryRun(dryRun); err != nil {
			return nil, err
		}
		return patch(ctx, key, request.GetPatch())
	case deleteAction:
		opts := request.GetDeleteOptions()
		if err := refuseDryRun(opts.DryRun); err != nil {
			return nil, err
		}
		return nil, s.Delete(ctx, key, ptr.Deref(opts.Preconditions, metav1.Preconditions{}))
	}
	return nil, notSupported(request.GetVerb())
}

// listAll ignores labels, as the fake clientset filters the answer itself.
func (s *Server) listAll(ctx context.Context, namespace string) (runtime.Object, error) {
	services, err := s.List(ctx, namespace, labels.Everything())
	list := &corev1.ServiceList{}
	for _, svc := range services {
		list.Items = append(list.Items, *svc)
	}
	return list, err
}

// bodyOf returns the Service of a request, which may leave its namespace to the request.
func bodyOf(obj runtime.Object, namespace string) (*corev1.Service, error) {
	svc, ok := obj.(*corev1.Service)
	if !ok || svc == nil || svc.Namespace != "" && svc.Namespace != namespace {
		return nil, apierrors.NewBadRequest("the body must be a Service in the namespace of the request")
	}
	svc = svc.DeepCopy()
	svc.Namespace = namespace
	return svc, nil
}

func refuseDryRun(dryRun []string) error {
	if len(dryRun) > 0 {
		return notSupported("a dry run of anything but a create")
	}
	return nil
}

func notSupported(what string) error {
	return fmt.Errorf("%w: servicetest does not model %s", errors.ErrUnsupported, what)
}
