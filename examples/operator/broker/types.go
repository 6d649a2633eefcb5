// Package broker is the Service code of an operator for a Kafka-like product: a headless Service
// for its peers, one for clients that users may override, one for each pod whose address goes into
// the status, and one for a schema registry outside the cluster. crd.yaml defines its resource.
package broker

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers the Broker, in example.com/v1.
func AddToScheme(s *runtime.Scheme) error {
	groupVersion := schema.GroupVersion{Group: "example.com", Version: "v1"}
	s.AddKnownTypes(groupVersion, &Broker{}, &BrokerList{})
	metav1.AddToGroupVersion(s, groupVersion)
	return nil
}

// Broker is one cluster of brokers. Its pods are those of a StatefulSet with its name.
type Broker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec is what a user asks for.
type Spec struct {
	Replicas       int32           `json:"replicas"`
	ClientService  ClientService   `json:"clientService,omitzero"`
	External       *External       `json:"external,omitempty"`
	SchemaRegistry *SchemaRegistry `json:"schemaRegistry,omitempty"`
}

// ClientService overrides the Service that clients in the cluster use.
type ClientService struct {
	Type        corev1.ServiceType   `json:"type,omitempty"`
	Annotations map[string]string    `json:"annotations,omitempty"`
	Ports       []corev1.ServicePort `json:"ports,omitempty"`
}

// External gives each pod a Service of its own.
type External struct {
	Type corev1.ServiceType `json:"type"`
	// FirstNodePort pins pod i to FirstNodePort+i.
	FirstNodePort int32 `json:"firstNodePort,omitempty"`
	// Domain gives each pod an external-dns name.
	Domain string `json:"domain,omitempty"`
}

// SchemaRegistry is a server outside the cluster, in 192.0.2.0/24.
type SchemaRegistry struct {
	Addresses []string `json:"addresses"`
	Port      int32    `json:"port"`
}

// Status is what the operator reports.
type Status struct {
	// Listeners keep their last settled value while a Service is changing or has a fault.
	Listeners  []Listener         `json:"listeners,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Listener is what a pod advertises. With NodePort, the pod fills in its node's address.
type Listener struct {
	Pod  string `json:"pod"`
	Host string `json:"host,omitempty"`
	Port int32  `json:"port"`
}

// BrokerList is a list of Brokers.
type BrokerList struct { //nolint:revive // Kubernetes derives this name from the kind.
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Broker `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (b *Broker) DeepCopyObject() runtime.Object { return clone(b) }

// DeepCopyObject implements runtime.Object.
func (b *BrokerList) DeepCopyObject() runtime.Object { return clone(b) }

// clone stands in for the code that controller-gen would write. These types always encode.
func clone[T Broker | BrokerList](in *T) *T {
	raw, err := json.Marshal(in)
	if err != nil {
		panic(err)
	}
	out := new(T)
	if err := json.Unmarshal(raw, out); err != nil {
		panic(err)
	}
	return out
}
