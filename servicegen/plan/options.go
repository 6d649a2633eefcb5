package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/detail"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/ownership"
)

// Options adjust [Compute]. With the zero value nothing is deleted, recreated or
// adopted.
type Options struct {
	// Owner is who the Services are for. With no Owner, and no labels in Ownership, there is no
	// claim. A Service is then ours if it has our [Record]. One that already is as desired gains
	// that, unless a tool such as Helm tracks it. Any other is a conflict, unless Takeover is Adopt.
	// Ownership.Name is stored beside the record, and a Service with another name is always a conflict.
	Owner ownership.Owner
	// Ownership says how the owner claims them.
	Ownership ownership.Policy
	// Prune deletes the Services that have our exact claim and are not desired.
	// From one that others share, it only withdraws. A prune waits for each desired Service that
	// is absent or not ready, could reach the same pods, and is no less open. If the owner is a
	// built-in workload, which other controllers may serve too, it needs Ownership.Name.
	Prune bool
	// Spare, if set, reports the Services that Prune and [Teardown] leave alone. It must not edit live.
	Spare func(live *corev1.Service) bool
	// PruneNamespaces says where to prune; metav1.NamespaceAll is everywhere. By
	// default that is in the owner's namespace, everywhere for an owner that is
	// cluster-scoped or in another cluster, and with no owner in the namespaces of
	// the desired Services. A claimed Service outside them is an error,
	// as it could never be found again.
	PruneNamespaces []string
	// Recreate says when a change that no update can make is made all the same.
	Recreate RecreatePolicy
	// Merge applies to each Service.
	Merge MergeOptions

	fromAdapter
}

type fromAdapter = detail.Options

// The roots of the errors about the options. A path is never edited.
var (
	recreatePath        = field.NewPath("Recreate")
	prunePath           = field.NewPath("Prune")
	pruneNamespacesPath = field.NewPath("PruneNamespaces")
)

// planner holds checked options.
type planner struct {
	Options
	set   []Member
	claim *ownership.Claim
	// selector lists the Services that may have the claim, if there is a claim at all.
	selector labels.Selector
	hasClaim bool
	merger   merger
	// namespaces is where our Services may be. It is sorted.
	namespaces []string
}

// newPlanner checks the desired set and the options. Its error has all their problems,
// each under the name of the caller's own field.
func newPlanner(desired []*corev1.Service, opts Options, members ...Member) (planner, error) {
	if len(members) > policy.MaxServices {
		return planner{}, rules.AsError(field.ErrorList{field.TooMany(membersPath, len(members), policy.MaxServices)})
	}
	if errs := policy.ValidateSetSize(desired, desiredPath); len(errs) > 0 {
		return planner{}, rules.AsError(errs)
	}
	set, memberErrs := joinMembers(desired, members)
	if len(members) > 0 {
		desired = servicesOf(set)
		if errs := policy.ValidateSetSize(desired, desiredPath); len(errs) > 0 {
			return planner{}, rules.AsError(errs)
		}
	}

	p := planner{Options: opts, set: set, namespaces: pruneNamespaces(desired, opts)}
	claimErrs := p.setUpClaim()
	mergeErrs := p.setUpMerger()
	recreateErrs := policy.ValidateRecreate(opts.Recreate, recreatePath)
	errs := slices.Concat(memberErrs, validateSet(set, mayStayAsItIs), recreateErrs, claimErrs, mergeErrs)
	if len(claimErrs) == 0 { // These depend on the claim.
		errs = append(errs, p.validateProofOfOwnership()...)
		errs = append(errs, p.validatePruning()...)
	}
	if len(errs) > 0 {
		return planner{}, rules.AsError(errs)
	}
	return p, nil
}

func (p *planner) setUpClaim() field.ErrorList {
	claim, err := ownership.NewClaim(p.Owner, p.Ownership)
	p.claim = &claim
	p.selector, p.hasClaim = p.claim.Selector()
	errs := rules.ProblemsIn(err)
	for _, problem := range errs {
		if name, found := strings.CutPrefix(problem.Field, "Policy."); found {
			problem.Field = "Ownership." + name
		}
	}
	return errs
}

// setUpMerger needs the claim, under whose key a sharer keeps its record.
func (p *planner) setUpMerger() field.ErrorList {
	var err error
	p.merger, err = newMerger(p.Merge)
	p.merger.claim = p.claim
	p.merger.notesPods = p.hasClaim || p.merger.recordKey != ""
	p.merger.alwaysRecords = !p.hasClaim && p.merger.recordKey != ""
	p.merger.storedName = p.nameToStore()
	errs := rules.ProblemsIn(err)
	if len(errs) == 0 && p.shares() && p.merger.recordKey != "" {
		p.merger.recordKey += p.sharerSuffix()
		errs = validateRecordKey(p.merger.recordKey)
	}
	for _, problem := range errs {
		problem.Field = "Merge." + problem.Field
	}
	return errs
}

func (p *planner) shares() bool { return p.Ownership.Reference == ownership.Shared }

// sharerSuffix returns what ends the keys that the owner keeps on a Service that it shares.
func (p *planner) sharerSuffix() string {
	owner := &p.Owner
	return names.SharerSuffix(names.OwnerID(owner.Cluster, owner.GVK.GroupKind(), owner.Namespace, owner.Name))
}

// validateProofOfOwnership refuses options under which nothing would tell our Services from others'.
func (p *planner) validateProofOfOwnership() field.ErrorList {
	if p.hasClaim || p.merger.recordKey != "" || p.Ownership.Takeover == ownership.Adopt {
		return nil
	}
	const problem = "with no claim and no record, any Service of a desired name is overwritten: " +
		"give an Owner, keep the record, or choose Adopt"
	return field.ErrorList{field.Required(field.NewPath("Ownership", "Takeover"), problem)}
}
