package infra

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SIPCluster has the parts of the custom resource that bear on Services.
type SIPCluster struct {
	metav1.ObjectMeta
	ControlPlanes, Workers, JumpHosts, Auth []Entry
}

// Entry is one component.
type Entry struct {
	// NodePort is allocated if it is zero. Workers have a range instead.
	NodePort, RangeStart, RangeEnd int32
	ClusterIP                      string
}

// UnsupportedError reports an entry that SIP accepts but does not implement.
type UnsupportedError struct {
	What  string
	Entry Entry
}

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("%s is not supported: %+v", e.What, e.Entry)
}

// DeployFunc applies the other objects of the component with the given name. It
// calls service at the point where the Service belongs among them.
type DeployFunc func(name string, service func() error) error
