// Package servicefake puts a [servicetest.Server] behind controller-runtime's fake
// client. The fake alone stores whatever it is given. With the Server, a unit test
// meets the defaults, allocations and refusals of a real cluster.
package servicefake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/svckit/svckit/servicegen/servicetest"
)

// Wrap returns a client that keeps its Services in server, and all else in fake.
// The Services that fake already has are seeded into server. If server refuses one,
// every request for a Service fails with that error.
//
// For Services it offers no watch, field selector or server-side apply, no patch but a
// JSON merge patch, and no dry run but a create's. Those give [errors.ErrUnsupported].
func Wrap(fake client.WithWatch, server *servicetest.Server) client.WithWatch {
	b := bridge{server: server, seedErr: seed(fake, server)}
	return interceptor.NewClient(fake, interceptor.Funcs{
		Get:               b.get,
		List:              b.list,
		Create:            b.create,
		Update:            b.update,
		Patch:             b.patch,
		Delete:            b.delete,
		DeleteAllOf:       b.deleteAllOf,
		SubResourceUpdate: b.updateStatus,
		SubResourcePatch:  b.patchStatus,
		Apply:             refuseApply,
		Watch:             refuseWatch,
	})
}

func seed(fake client.Reader, server *servicetest.Server) error {
	var list corev1.ServiceList
	if err := fake.List(context.Background(), &list); err != nil {
		return err
	}
	for i := range list.Items {
		if err := server.Seed(&list.Items[i]); err != nil {
			return fmt.Errorf("the fake client's Service %q: %w", list.Items[i].Name, err)
		}
	}
	return nil
}

// bridge has a method for each kind of request. Each passes other kinds on to next.
type bridge struct {
	server  *servicetest.Server
	seedErr error
}

func (b bridge) get(
	ctx context.Context,
	next client.WithWatch,
	key client.ObjectKey,
	obj client.Object,
	opts ...client.GetOption,
) error {
	if !isKind(next, obj, "Service") {
		return next.Get(ctx, key, obj, opts...)
	}
	return b.send(obj, nil, func(*corev1.Service) (*corev1.Service, error) {
		return b.server.Get(ctx, key)
	})
}

func (b bridge) list(
	ctx context.Context,
	next client.WithWatch,
	list client.ObjectList,
	opts ...client.ListOption,
) error {
	if !isKind(next, list, "ServiceList") {
		return next.List(ctx, list, opts...)
	}
	services, err := b.matching(ctx, new(client.ListOptions).ApplyOptions(opts))
	if err != nil {
		return err
	}
	answer := &corev1.ServiceList{}
	for _, svc := range services {
		item := *svc
		if _, typed := list.(*corev1.ServiceList); !typed {
			item.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Service"))
		}
		answer.Items = append(answer.Items, item)
	}
	return convert(answer, list)
}

func (b bridge) create(
	ctx context.Context,
	next client.WithWatch,
	obj client.Object,
	opts ...client.CreateOption,
) error {
	if !isKind(next, obj, "Service") {
		return next.Create(ctx, obj, opts...)
	}
	return b.send(obj, nil, func(svc *corev1.Service) (*corev1.Service, error) {
		if len(new(client.CreateOptions).ApplyOptions(opts).DryRun) > 0 {
			return svc, b.server.DryRunCreate(ctx, svc)
		}
		return b.server.Create(ctx, svc)
	})
}

func (b bridge) update(
	ctx context.Context,
	next client.WithWatch,
	obj client.Object,
	opts ...client.UpdateOption,
) error {
	if !isKind(next, obj, "Service") {
		return next.Update(ctx, obj, opts...)
	}
	return b.send(obj, nil, func(svc *corev1.Service) (*corev1.Service, error) {
		if len(new(client.UpdateOptions).ApplyOptions(opts).DryRun) > 0 {
			return svc, b.server.DryRunUpdate(ctx, nil, svc)
		}
		return b.server.Update(ctx, nil, svc)
	})
}

func (b bridge) patch(
	ctx context.Context,
	next client.WithWatch,
	obj client.Object,
	patch client.Patch,
	opts ...client.PatchOption,
) error {
	if !isKind(next, obj, "Service") {
		return next.Patch(ctx, obj, patch, opts...)
	}
	data, err := mergePatchData(obj, patch)
	if err != nil {
		return err
	}
	return b.send(obj, nil, func(*corev1.Service) (*corev1.Service, error) {
		if len(new(client.PatchOptions).ApplyOptions(opts).DryRun) > 0 {
			return b.server.DryRunPatch(ctx, client.ObjectKeyFromObject(obj), data)
		}
		return b.server.Patch(ctx, client.ObjectKeyFromObject(obj), data)
	})
}

func (b bridge) delete(
	ctx context.Context,
	next client.WithWatch,
	obj client.Object,
	opts ...client.DeleteOption,
) error {
	if !isKind(next, obj, "Service") {
		return next.Delete(ctx, obj, opts...)
	}
	return b.deleteOne(ctx, client.ObjectKeyFromObject(obj), new(client.DeleteOptions).ApplyOptions(opts))
}

func (b bridge) deleteAllOf(
	ctx context.Context,
	next client.WithWatch,
	obj client.Object,
	opts ...client.DeleteAllOfOption,
) error {
	if !isKind(next, obj, "Service") {
		return next.DeleteAllOf(ctx, obj, opts...)
	}
	options := new(client.DeleteAllOfOptions).ApplyOptions(opts)
	services, err := b.matching(ctx, &options.ListOptions)
	if err != nil {
		return err
	}
	for _, svc := range services {
		if err := b.deleteOne(ctx, client.ObjectKeyFromObject(svc), &options.DeleteOptions); err != nil {
			return err
		}
	}
	return nil
}

func (b bridge) updateStatus(
	ctx context.Context,
	next client.Client,
	subresource string,
	obj client.Object,
	opts ...client.SubResourceUpdateOption,
) error {
	if subresource != "status" || !isKind(next, obj, "Service") {
		return next.SubResource(subresource).Update(ctx, obj, opts...)
	}
	dryRun := new(client.SubResourceUpdateOptions).ApplyOptions(opts).DryRun
	return b.send(obj, dryRun, func(svc *corev1.Service) (*corev1.Service, error) {
		return b.server.UpdateStatus(ctx, nil, svc)
	})
}

func (b bridge) patchStatus(
	ctx context.Context,
	next client.Client,
	subresource string,
	obj client.Object,
	patch client.Patch,
	opts ...client.SubResourcePatchOption,
) error {
	if subresource != "status" || !isKind(next, obj, "Service") {
		return next.SubResource(subresource).Patch(ctx, obj, patch, opts...)
	}
	data, err := mergePatchData(obj, patch)
	if err != nil {
		return err
	}
	dryRun := new(client.SubResourcePatchOptions).ApplyOptions(opts).DryRun
	return b.send(obj, dryRun, func(*corev1.Service) (*corev1.Service, error) {
		return b.server.PatchStatus(ctx, client.ObjectKeyFromObject(obj), data)
	})
}

func refuseApply(
	ctx context.Context,
	next client.WithWatch,
	obj runtime.ApplyConfiguration,
	opts ...client.ApplyOption,
) error {
	data, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	var meta metav1.TypeMeta
	if err := json.Unmarshal(data, &meta); err != nil {
		return err
	}
	if meta.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Service") {
		return unsupported("server-side apply")
	}
	return next.Apply(ctx, obj, opts...)
}

func refuseWatch(
	ctx context.Context,
	next client.WithWatch,
	list client.ObjectList,
	opts ...client.ListOption,
) (watch.Interface, error) {
	if isKind(next, list, "ServiceList") {
		return nil, unsupported("watch")
	}
	return next.Watch(ctx, list, opts...)
}

// send makes a request with obj as its body, and decodes the answer into obj as a
// real client does.
func (b bridge) send(obj client.Object, dryRun []string, request func(*corev1.Service) (*corev1.Service, error)) error {
	if err := b.check(dryRun); err != nil {
		return err
	}
	body := &corev1.Service{}
	if err := convert(obj, body); err != nil {
		return err
	}
	answer, err := request(body)
	if err != nil {
		return err
	}
	return convert(answer, obj)
}

func (b bridge) matching(ctx context.Context, opts *client.ListOptions) ([]*corev1.Service, error) {
	if err := b.check(nil); err != nil {
		return nil, err
	}
	if opts.FieldSelector != nil && !opts.FieldSelector.Empty() {
		return nil, unsupported("field selector")
	}
	return b.server.List(ctx, opts.Namespace, opts.LabelSelector)
}

func (b bridge) deleteOne(ctx context.Context, key client.ObjectKey, opts *client.DeleteOptions) error {
	if err := b.check(opts.DryRun); err != nil {
		return err
	}
	return b.server.Delete(ctx, key, ptr.Deref(opts.Preconditions, metav1.Preconditions{}))
}

// check returns the reason, if any, why a request cannot go to the server.
func (b bridge) check(dryRun []string) error {
	if len(dryRun) > 0 {
		return unsupported("dry run of this request")
	}
	return b.seedErr
}

func isKind(c client.Client, obj runtime.Object, kind string) bool {
	gvk, err := c.GroupVersionKindFor(obj)
	return err == nil && gvk == corev1.SchemeGroupVersion.WithKind(kind)
}

// convert replaces the content of to. Either object may be typed, unstructured or
// metadata only. The last two cannot do without their kind, so to keeps its own.
func convert(from, to runtime.Object) error {
	kind := to.GetObjectKind().GroupVersionKind()
	withKind := from.DeepCopyObject()
	withKind.GetObjectKind().SetGroupVersionKind(kind)
	data, err := json.Marshal(withKind)
	if err != nil {
		return err
	}
	reflect.ValueOf(to).Elem().SetZero()
	return json.Unmarshal(data, to)
}

func mergePatchData(obj client.Object, patch client.Patch) ([]byte, error) {
	if patch.Type() != types.MergePatchType {
		return nil, unsupported("patch of type " + string(patch.Type()))
	}
	return patch.Data(obj)
}

func unsupported(what string) error {
	return fmt.Errorf("%w: servicefake has no %s for Services", errors.ErrUnsupported, what)
}
