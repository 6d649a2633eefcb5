package controllerruntime

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/svckit/svckit/servicegen/apply"
)

// sweepInterval is how often a syncer and a mirror controller look at all that they have made.
const sweepInterval = 10 * time.Minute

// targetCluster is where a syncer or a mirror controller writes.
type targetCluster struct {
	cache  cache.Cache
	client apply.Client
}

// addTargetCluster has the manager run a cache of the objects that the selector matches. A nil config
// means the manager's own cluster, and no namespaces mean all.
func addTargetCluster(
	mgr manager.Manager, config *rest.Config, name string, namespaces []string, selector labels.Selector,
) (targetCluster, error) {
	opts := cache.Options{DefaultLabelSelector: selector, SyncPeriod: ptr.To(sweepInterval)}
	if len(namespaces) > 0 && !slices.Contains(namespaces, metav1.NamespaceAll) {
		opts.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			opts.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	c, err := cluster.New(cmp.Or(config, mgr.GetConfig()), func(o *cluster.Options) { o.Cache = opts })
	if err == nil {
		err = mgr.Add(c)
	}
	if err != nil {
		return targetCluster{}, fmt.Errorf("set up the targets' cluster: %w", err)
	}
	services := NewForClient(c.GetClient(), Options{Name: name, APIReader: c.GetAPIReader()})
	services.mayBorrow = true
	return targetCluster{cache: c.GetCache(), client: services.borrowingClient()}, nil
}

// apiServerKey is that of the Service by which a cluster's pods reach its own API server.
var apiServerKey = types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}

func isAPIServer(key types.NamespacedName) bool { return key == apiServerKey }
