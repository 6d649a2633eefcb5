package controllerruntime

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/svckit/svckit/internal/names"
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
	// must read from the manager's cache or from the server. Its hooks also see the dry runs.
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
	index  labelIndex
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
	if opts.Client == nil {
		opts.Client = mgr.GetClient()
	}
	var err error
	if opts.Plan.Merge.ServerVersion == nil {
		opts.Plan.Merge.ServerVersion, err = discoverVersion(mgr.GetConfig())
		if err != nil {
			return nil, fmt.Errorf("ask the API server for its version: %w", err)
		}
	}
	var index labelIndex
	if opts.Plan.Prune && readsServicesFromCache(opts.Client) {
		index, err = addLabelIndex(mgr.GetFieldIndexer())
		if err != nil {
			return nil, fmt.Errorf("index Services by their labels: %w", err)
		}
	}
	if opts.Recorder == nil {
		opts.Recorder, err = startRecorder(mgr, opts.Name)
		if err != nil {
			return nil, fmt.Errorf("start recording Events: %w", err)
		}
	}
	services := NewForClient(opts.Client, opts)
	services.index = index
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
	return &Services{client: c, opts: opts}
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
