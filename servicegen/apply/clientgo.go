package apply

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/mergepatch"
)

// typedServiceClient is the part of client-go's ServiceInterface that [ClientGo] uses.
type typedServiceClient interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*corev1.Service, error)
	List(ctx context.Context, opts metav1.ListOptions) (*corev1.ServiceList, error)
	Create(ctx context.Context, svc *corev1.Service, opts metav1.CreateOptions) (*corev1.Service, error)
	Update(ctx context.Context, svc *corev1.Service, opts metav1.UpdateOptions) (*corev1.Service, error)
	UpdateStatus(ctx context.Context, svc *corev1.Service, opts metav1.UpdateOptions) (*corev1.Service, error)
	Patch(
		ctx context.Context,
		name string,
		kind types.PatchType,
		patch []byte,
		opts metav1.PatchOptions,
		subresources ...string,
	) (*corev1.Service, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// ClientGo adapts client-go: pass it clientset.CoreV1().Services. It reads from
// the server; to read from a lister, pass the result to [WithLister]. For members that have
// backends, also set Endpoints.
//
// With controller-runtime, use the module servicegen/controllerruntime instead.
func ClientGo[C typedServiceClient](services func(namespace string) C) Funcs {
	if services == nil {
		return Funcs{}
	}
	client := Funcs{
		GetFunc: func(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
			return services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		},
		ListFunc: func(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
			if selectsNothing(selector) {
				return nil, nil
			}
			list, err := services(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
			if err != nil {
				return nil, err
			}
			items := make([]*corev1.Service, len(list.Items))
			for i := range list.Items {
				items[i] = &list.Items[i]
			}
			return items, nil
		},
		CreateFunc: func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
			return services(svc.Namespace).Create(ctx, svc, metav1.CreateOptions{FieldManager: fieldManagerIn(ctx)})
		},
		UpdateFunc: func(ctx context.Context, _, merged *corev1.Service) (*corev1.Service, error) {
			return services(merged.Namespace).Update(ctx, merged, metav1.UpdateOptions{FieldManager: fieldManagerIn(ctx)})
		},
		UpdateStatusFunc: func(ctx context.Context, _, merged *corev1.Service) (*corev1.Service, error) {
			return services(merged.Namespace).UpdateStatus(ctx, merged, metav1.UpdateOptions{FieldManager: fieldManagerIn(ctx)})
		},
		DeleteFunc: func(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
			return services(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &preconditions})
		},
		DryRunCreateFunc: func(ctx context.Context, svc *corev1.Service) error {
			typed := services(svc.Namespace)
			answer, err := typed.Create(ctx, svc, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil {
				return err
			}
			return leaveAnswer(svc, answer, undoStoredDryRun(ctx, typed, nil, answer))
		},
		DryRunUpdateFunc: func(ctx context.Context, live, merged *corev1.Service) error {
			typed := services(merged.Namespace)
			answer, err := typed.Update(ctx, merged, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil {
				return err
			}
			return leaveAnswer(merged, answer, undoStoredDryRun(ctx, typed, live, answer))
		},
	}
	client.UncachedReader = Funcs{GetFunc: client.GetFunc, ListFunc: client.ListFunc}
	return client
}

// selectsNothing reports a selector such as labels.Nothing. It prints as the empty string, which
// a server takes for everything.
func selectsNothing(selector labels.Selector) bool {
	_, canMatch := selector.Requirements()
	return !canMatch
}

// undoStoredDryRun takes back a dry run that client-go's plain fake has stored. live is nil for a
// create. Every server's answer has a creation time, so a server gets no request from this.
func undoStoredDryRun(ctx context.Context, typed typedServiceClient, live, answer *corev1.Service) error {
	switch {
	case answer == nil || !answer.CreationTimestamp.IsZero():
		return nil
	case live != nil:
		_, err := typed.Update(ctx, live, metav1.UpdateOptions{})
		return err
	case answer.UID != "":
		return nil
	}
	if err := typed.Delete(ctx, answer.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// ClientGoPatch is [ClientGo] for a controller that may patch but not update. A
// patch also spares the fields that your version of k8s.io/api lacks.
func ClientGoPatch[C typedServiceClient](services func(namespace string) C) Funcs {
	if services == nil {
		return Funcs{}
	}
	send := func(
		ctx context.Context, live, merged *corev1.Service, dryRun []string, subresources ...string,
	) (*corev1.Service, error) {
		patch, err := MergePatch(live, merged)
		if err != nil {
			return nil, err
		}
		opts := metav1.PatchOptions{DryRun: dryRun, FieldManager: fieldManagerIn(ctx)}
		return services(live.Namespace).Patch(ctx, live.Name, types.MergePatchType, patch, opts, subresources...)
	}
	client := ClientGo(services)
	client.UpdateFunc = func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
		return send(ctx, live, merged, nil)
	}
	client.UpdateStatusFunc = func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
		return send(ctx, live, merged, nil, "status")
	}
	client.DryRunUpdateFunc = func(ctx context.Context, live, merged *corev1.Service) error {
		answer, err := send(ctx, live, merged, []string{metav1.DryRunAll})
		if err != nil {
			return err
		}
		return leaveAnswer(merged, answer, undoStoredDryRun(ctx, services(live.Namespace), live, answer))
	}
	return client
}

// leaveAnswer edits the body of a dry run to be the server's answer, unless that is an error.
func leaveAnswer(sent, answer *corev1.Service, err error) error {
	if err == nil && answer != nil {
		*sent = *answer
	}
	return err
}

// WithFieldManager returns services, for [ClientGo] or [ClientGoPatch], such that the
// server records every write under the given name in managedFields. Without this, that is
// the controller's name in the plan's options, or else the client's user agent.
func WithFieldManager[C typedServiceClient](
	services func(namespace string) C,
	name string,
) func(namespace string) typedServiceClient {
	if services == nil {
		return nil
	}
	return func(namespace string) typedServiceClient { return managedClient{services(namespace), name} }
}

type managedClient struct {
	typedServiceClient
	manager string
}

func (c managedClient) Create(
	ctx context.Context,
	svc *corev1.Service,
	opts metav1.CreateOptions,
) (*corev1.Service, error) {
	opts.FieldManager = c.manager
	return c.typedServiceClient.Create(ctx, svc, opts)
}

func (c managedClient) Update(
	ctx context.Context,
	svc *corev1.Service,
	opts metav1.UpdateOptions,
) (*corev1.Service, error) {
	opts.FieldManager = c.manager
	return c.typedServiceClient.Update(ctx, svc, opts)
}

func (c managedClient) UpdateStatus(
	ctx context.Context,
	svc *corev1.Service,
	opts metav1.UpdateOptions,
) (*corev1.Service, error) {
	opts.FieldManager = c.manager
	return c.typedServiceClient.UpdateStatus(ctx, svc, opts)
}

func (c managedClient) Patch(
	ctx context.Context,
	name string,
	kind types.PatchType,
	patch []byte,
	opts metav1.PatchOptions,
	subresources ...string,
) (*corev1.Service, error) {
	opts.FieldManager = c.manager
	return c.typedServiceClient.Patch(ctx, name, kind, patch, opts, subresources...)
}

// MergePatch returns the JSON merge patch from live to merged, locked to merged's
// resourceVersion. Do not use a strategic merge patch instead: it takes 53/TCP
// and 53/UDP for one port.
func MergePatch(live, merged *corev1.Service) ([]byte, error) {
	if live == nil || merged == nil {
		return nil, errors.New("a merge patch needs both a live and a merged Service")
	}
	unlocked := *live
	unlocked.ResourceVersion = ""
	return mergepatch.Create(&unlocked, merged)
}
