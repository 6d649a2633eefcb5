package servicetest

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/apply"
)

// spiedClient tells a Spy of each request for a Service, and passes it on.
type spiedClient struct {
	apply.Client

	spy *Spy
}

func (c spiedClient) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	return spiedReader{c.spy, c.Client}.Get(ctx, key)
}

func (c spiedClient) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	return spiedReader{c.spy, c.Client}.List(ctx, namespace, selector)
}

func (c spiedClient) Uncached() apply.Reader {
	if c.Client.Uncached() == nil {
		return nil
	}
	return spiedReader{c.spy, c.Client.Uncached()}
}

func (c spiedClient) DryRunCreate(ctx context.Context, svc *corev1.Service) error {
	c.spy.read(Request{DryRunCreate, keyOf(svc)})
	return c.Client.DryRunCreate(ctx, svc)
}

func (c spiedClient) DryRunUpdate(ctx context.Context, live, merged *corev1.Service) error {
	c.spy.read(Request{DryRunUpdate, keyOf(merged)})
	return c.Client.DryRunUpdate(ctx, live, merged)
}

func (c spiedClient) Create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
	return c.spy.write(ctx, Request{Create, keyOf(svc)}, func() (*corev1.Service, error) {
		return c.Client.Create(ctx, svc)
	})
}

func (c spiedClient) Update(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	return c.spy.write(ctx, Request{Update, keyOf(merged)}, func() (*corev1.Service, error) {
		return c.Client.Update(ctx, live, merged)
	})
}

func (c spiedClient) UpdateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	return c.spy.write(ctx, Request{UpdateStatus, keyOf(merged)}, func() (*corev1.Service, error) {
		return c.Client.UpdateStatus(ctx, live, merged)
	})
}

func (c spiedClient) Delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	_, err := c.spy.write(ctx, Request{Delete, key}, func() (*corev1.Service, error) {
		return nil, c.Client.Delete(ctx, key, preconditions)
	})
	return err
}

type spiedReader struct {
	spy    *Spy
	reader apply.Reader
}

func (r spiedReader) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	r.spy.read(Request{Get, key})
	return r.reader.Get(ctx, key)
}

func (r spiedReader) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	r.spy.read(Request{List, types.NamespacedName{Namespace: namespace}})
	return r.reader.List(ctx, namespace, selector)
}
