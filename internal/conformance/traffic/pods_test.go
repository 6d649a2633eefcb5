//go:build linux

package traffic

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rollOut starts and stops pods, as the Deployment asks, until its rollout is over.
func (s *scene) rollOut() {
	until(s.t, "the rollout is over", func() bool {
		for _, pod := range s.podsThat(isTerminating) {
			s.stopPod(&pod)
		}
		for _, pod := range s.podsThat(s.isPending) {
			s.startPod(&pod)
		}
		d := s.deployment()
		want := *d.Spec.Replicas
		return d.Status.UpdatedReplicas == want && d.Status.Replicas == want && d.Status.ReadyReplicas == want &&
			len(s.pods) == int(want)
	})
	s.settle()
}

// replaceOnePod takes a rollout to where an old pod and a new one are ready.
func (s *scene) replaceOnePod() {
	s.startPod(s.awaitPod("a pod is pending", s.isPending))
	s.stopPod(s.awaitPod("a pod is terminating", isTerminating))
	s.settle()
}

// killPods stops every pod at once, whoever still sends traffic to it.
func (s *scene) killPods() {
	for _, h := range s.pods {
		h.stop()
	}
	s.note("all pods are stopped")
}

func isTerminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func (s *scene) isPending(pod *corev1.Pod) bool {
	return pod.Status.PodIP == "" && s.pods[pod.Name] == nil && !isTerminating(pod)
}

func (s *scene) podsThat(match func(*corev1.Pod) bool) []corev1.Pod {
	var list corev1.PodList
	require.NoError(s.t, s.cache.List(s.t.Context(), &list, client.InNamespace(s.namespace)))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !match(&pod) })
}

func (s *scene) awaitPod(what string, match func(*corev1.Pod) bool) *corev1.Pod {
	var pods []corev1.Pod
	until(s.t, what, func() bool {
		pods = s.podsThat(match)
		return len(pods) > 0
	})
	return &pods[0]
}

// startPod listens on the ports that the pod declares, and reports it ready.
func (s *scene) startPod(pod *corev1.Pod) {
	var ports []int32
	for _, port := range pod.Spec.Containers[0].Ports {
		ports = append(ports, port.ContainerPort)
	}
	h := s.hosts.start(s.t, s.namespace, ports...)
	s.pods[pod.Name] = h

	pending := client.MergeFrom(pod.DeepCopy())
	pod.Status = corev1.PodStatus{
		Phase:      corev1.PodRunning,
		PodIP:      h.ip.String(),
		PodIPs:     []corev1.PodIP{{IP: h.ip.String()}},
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	require.NoError(s.t, client.IgnoreNotFound(s.client.Status().Patch(s.t.Context(), pod, pending)))
	s.note("pod %s is ready at %s %v", pod.Name, h.ip, ports)
}

// stopPod ends a pod that shuts down gracefully: it answers until no node sends to it.
func (s *scene) stopPod(pod *corev1.Pod) {
	require.NoError(s.t, client.IgnoreNotFound(s.client.Delete(s.t.Context(), pod, client.GracePeriodSeconds(0))))
	h := s.pods[pod.Name]
	if h == nil {
		return
	}
	until(s.t, "no slice has "+pod.Name, func() bool { return !s.anySliceHas(h.ip.String()) })
	require.NoError(s.t, s.pacer.pause())
	h.stop()
	delete(s.pods, pod.Name)
	s.note("pod %s is stopped", pod.Name)
}

func (s *scene) slices() []discoveryv1.EndpointSlice {
	var list discoveryv1.EndpointSliceList
	require.NoError(s.t, s.cache.List(s.t.Context(), &list, client.InNamespace(s.namespace)))
	return list.Items
}

func (s *scene) anySliceHas(ip string) bool {
	return slices.ContainsFunc(s.slices(), func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Addresses[0] == ip })
	})
}

// slicesAreCurrent reports whether Kubernetes' slices show the ready pods of each Service that
// has a selector. A silence does not prove that, as their controller backs off for seconds.
func (s *scene) slicesAreCurrent() bool {
	var services corev1.ServiceList
	require.NoError(s.t, s.cache.List(s.t.Context(), &services, client.InNamespace(s.namespace)))
	return !slices.ContainsFunc(services.Items, func(svc corev1.Service) bool {
		return len(svc.Spec.Selector) > 0 && !s.routesToPods(&svc).Equal(s.routesInSlices(&svc))
	})
}

func route(portName, ip string, port int32) string {
	return fmt.Sprintf("%s=%s:%d", portName, ip, port)
}

func (s *scene) routesToPods(svc *corev1.Service) sets.Set[string] {
	selector := labels.SelectorFromSet(svc.Spec.Selector)
	routes := sets.New[string]()
	for _, pod := range s.podsThat(func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }) {
		for _, port := range svc.Spec.Ports {
			number := port.TargetPort.IntVal
			for _, declared := range pod.Spec.Containers[0].Ports {
				if declared.Name != "" && declared.Name == port.TargetPort.StrVal {
					number = declared.ContainerPort
				}
			}
			if number != 0 && pod.Status.PodIP != "" && !isTerminating(&pod) {
				routes.Insert(route(port.Name, pod.Status.PodIP, number))
			}
		}
	}
	return routes
}

func (s *scene) routesInSlices(svc *corev1.Service) sets.Set[string] {
	routes := sets.New[string]()
	for _, slice := range s.slices() {
		isKubernetes := slice.Labels[discoveryv1.LabelManagedBy] == "endpointslice-controller.k8s.io"
		if !isKubernetes || slice.Labels[discoveryv1.LabelServiceName] != svc.Name {
			continue
		}
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					routes.Insert(route(*port.Name, endpoint.Addresses[0], *port.Port))
				}
			}
		}
	}
	return routes
}
