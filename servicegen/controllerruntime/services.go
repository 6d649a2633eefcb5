package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// Options adjust [New] and [NewForClient].
type Options struct {
	// Name is your controller's, such as "cache-operator". It is in the claim on each Service,
	// and is the field manager of each write, the reporter of each Event and the default manager
	// of slices. To change it, list the old one in Plan.Ownership.FormerNames. [New] requires it.
	Name string
	// Patch sends JSON merge patches in place of updates, for a controller whose
	// RBAC has no update.
	Patch bool
	// Plan holds for every owner. Leave its Owner empty, as each call names one.
	// [New] fills in Merge.ServerVersion if it is nil.
	Plan plan.Options
	// Client makes [New] use a client of your own, such as one with hooks, and not the manager's. It
	// must read from the manager's cache or from the server. Its hooks see every list from the cache,
	// which a pass otherwise takes straight from the informer, and also the dry runs.
	Client client.Client
	// APIReader reads from the server. [New] defaults it to the manager's.
	APIReader client.Reader
	// Recorder takes the Events. [New] defaults it to one that writes to the
	// events.k8s.io API.
	//
	// To write core v1 Events, give a type of your own whose Eventf calls your recorder.
	Recorder events.EventRecorder
}

// Services reconciles the Services of a controller's objects. One value serves
// owners of every kind, and is safe for concurrent use.
//
// One call has all of an owner's Services. A second set that is reconciled apart needs a value of its
// own, with another Name or with ownership.InSet.
type Services struct {
	client client.Client
	opts   Options
	// mayBorrow is true if the client is the manager's. One of the author's may edit what it reads.
	mayBorrow bool
	// A list of Services uses store if there is one, and else index.
	store *serviceStore
	index labelIndex
	// slices is nil without a manager.
	slices *sliceIndex

	// These two do their work on first use.
	readsFromCache func() bool
	passClient     func() apply.Client
}

// New returns Services that use the manager's client, cache and Scheme. It asks
// the API server for its version, so the server has to be reachable. If the options prune,
// it indexes the cached Services by their labels.
func New(mgr manager.Manager, opts Options) (*Services, error) {
	if mgr == nil {
		return nil, errors.New("the manager is nil")
	}
	if problems := validation.IsQualifiedName(opts.Name); len(problems) > 0 {
		return nil, fmt.Errorf("invalid Options.Name %q: %s", opts.Name, strings.Join(problems, "; "))
	}
	if opts.APIReader == nil {
		opts.APIReader = mgr.GetAPIReader()
	}
	isManagersClient := opts.Client == nil
	if isManagersClient {
		opts.Client = mgr.GetClient()
	}
	var err error
	if opts.Plan.Merge.ServerVersion == nil {
		opts.Plan.Merge.ServerVersion, err = discoverVersion(mgr.GetConfig())
		if err != nil {
			return nil, fmt.Errorf("ask the API server for its version: %w", err)
		}
	}
	if opts.Recorder == nil {
		opts.Recorder, err = startRecorder(mgr, opts.Name)
		if err != nil {
			return nil, fmt.Errorf("start recording Events: %w", err)
		}
	}
	services := NewForClient(opts.Client, opts)
	services.mayBorrow = isManagersClient
	services.slices = &sliceIndex{indexer: mgr.GetFieldIndexer(), client: opts.Client}
	services.readsFromCache = sync.OnceValue(func() bool {
		return readsFromCache(context.Background(), opts.Client, &corev1.ServiceList{}, metav1.NamespaceAll)
	})
	if opts.Plan.Prune && services.readsFromCache() {
		if err := services.indexServices(mgr.GetCache()); err != nil {
			return nil, fmt.Errorf("index Services by their labels: %w", err)
		}
	}
	return services, nil
}

// NewForClient is [New] for unit tests and for code that has no manager. It
// defaults and indexes nothing. Without a Recorder it records no Events. Without an
// APIReader it takes every answer of c for the truth, and confirms no owner.
func NewForClient(c client.Client, opts Options) *Services {
	opts.Name = within(maxName, opts.Name)
	if opts.Name != "" {
		c = client.WithFieldOwner(c, opts.Name)
	}
	s := &Services{client: c, opts: opts, readsFromCache: func() bool { return false }}
	s.passClient = sync.OnceValue(s.newPassClient)
	return s
}

// within returns name, or a stand-in of at most 63 bytes if it has more than limit.
func within(limit int, name string) string {
	if len(name) <= limit {
		return name
	}
	return names.Hashed(path.Base(name), name)
}

// ServerVersion returns the version that plans are made for, or nil if it is unknown. Pass it to the
// functions of servicegen that you call yourself, such as ApplyOverride.
func (s *Services) ServerVersion() *version.Version { return s.opts.Plan.Merge.ServerVersion }

// discoverVersion returns nil for a server that does not know its own.
func discoverVersion(config *rest.Config) (*version.Version, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return nil, err
	}
	binary, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, err
	}
	if binary.Major() == 0 {
		binary = nil // One that was built without a version calls itself v0.0.0-master.
	}
	// A server that emulates an older version follows that version's rules.
	emulated, err := version.ParseGeneric(info.EmulationMajor + "." + info.EmulationMinor)
	if err == nil && emulated.Major() > 0 && (binary == nil || emulated.Minor() < binary.Minor()) {
		return emulated, nil
	}
	return binary, nil
}
