package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Argo Rollouts steers traffic by adding a key to the selector of a Service, which it annotates.
const (
	rolloutsAnnotation  = "argo-rollouts.argoproj.io/managed-by-rollouts"
	rolloutsSelectorKey = "rollouts-pod-template-hash"
)

// keepRolloutsKey edits body to keep that key. Without it, the stable Service would also send
// traffic to a canary's pods.
func (m *merger) keepRolloutsKey(body, live *corev1.Service) {
	hash, isSteered := live.Spec.Selector[rolloutsSelectorKey]
	_, isDesired := body.Spec.Selector[rolloutsSelectorKey]
	isTheirs := isSteered && metav1.HasAnnotation(live.ObjectMeta, rolloutsAnnotation)
	if isTheirs && !isDesired && len(body.Spec.Selector) > 0 && !m.Scope.isExact(FieldSelector, rolloutsSelectorKey) {
		body.Spec.Selector[rolloutsSelectorKey] = hash
	}
}
