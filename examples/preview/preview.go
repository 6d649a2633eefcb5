package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
)

// set is the desired Services of one owner.
type set struct {
	owner    ownership.Owner
	services []*corev1.Service
}

// origins remembers the document that each Service came from.
type origins struct {
	services  []*corev1.Service
	documents []document
	keys      sets.Set[types.NamespacedName]
}

// add refuses a Service that has the name of an earlier one.
func (o *origins) add(d document, services ...*corev1.Service) error {
	for _, svc := range services {
		key := types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
		if o.keys.Has(key) {
			return d.blame(field.Duplicate(field.NewPath("metadata", "name"), svc.Name))
		}
		o.keys.Insert(key)
		o.services = append(o.services, svc)
		o.documents = append(o.documents, d)
	}
	return nil
}

// checkTogether finds what is invalid about the Services as one set, such as a node
// port that two of them pin. A plan reports that at a path like "desired[3].spec.ports".
func (o *origins) checkTogether(cfg config) error {
	_, err := plan.Compute(o.services, nil, cfg.planOptions(ownership.Owner{}))
	var invalid *plan.InvalidError
	if !errors.As(err, &invalid) {
		return err
	}
	var problems []error
	for _, problem := range invalid.Errors {
		var i int
		var below string
		if _, err := fmt.Sscanf(problem.Field, "desired[%d].%s", &i, &below); err != nil {
			problems = append(problems, problem) // It is about the whole set.
			continue
		}
		problem.Field = below
		problems = append(problems, o.documents[i].blame(problem))
	}
	return errors.Join(problems...)
}

// planOptions returns what every plan for the owner has, before the opt-ins.
func (cfg *config) planOptions(owner ownership.Owner) plan.Options {
	opts := plan.Options{Owner: owner, Merge: plan.MergeOptions{ServerVersion: cfg.serverVersion}}
	if owner.UID == "" {
		opts.Ownership.Reference = ownership.NoReference // No server would take a reference to it.
	}
	return opts
}

// withLiveUID gives an owner from a manifest the UID that the live Services know it by, if any do.
func withLiveUID(owner ownership.Owner, live []*corev1.Service) ownership.Owner {
	for _, svc := range live {
		for _, named := range ownership.OwnersOf(svc, owner.GVK.GroupKind()) {
			if named.Cluster == "" && named.Namespace == owner.Namespace && named.Name == owner.Name {
				owner.UID = cmp.Or(owner.UID, named.UID)
			}
		}
	}
	return owner
}

func preview(cfg config, c console, out io.Writer) error {
	desired, desiredErr := readDesired(cfg, c)
	live, liveErr := readLive(cfg, c)
	if err := errors.Join(desiredErr, liveErr); err != nil {
		return err
	}
	var all plan.Plan
	for _, s := range desired {
		opts := cfg.planOptions(withLiveUID(s.owner, live))
		opts.Prune = cfg.prune
		opts.Ownership.Name = cfg.name
		if cfg.name == "" {
			// Nothing is written, so show every prune that a controller without a name could mean.
			opts.Ownership.FormerNames = []string{""}
		}
		if cfg.adopt {
			opts.Ownership.Takeover = ownership.Adopt
		}
		if cfg.recreate {
			opts.Recreate = plan.RecreateAlways
		}
		p, err := plan.Compute(s.services, live, opts)
		if err != nil {
			return err
		}
		all.Steps = append(all.Steps, p.Steps...)
	}
	switch {
	case cfg.live == "":
		return printServices(out, all, cfg.format)
	case cfg.format == formatJSON:
		return printPlanJSON(out, all)
	}
	printPlan(out, all, c.colour)
	return nil
}

func readDesired(cfg config, c console) ([]set, error) {
	documents, err := readDocuments(cfg.files, c)
	problems := []error{err}
	var desired []set
	from := origins{keys: sets.New[types.NamespacedName]()}
	for _, d := range documents {
		s, err := desiredOf(d, cfg)
		if err == nil {
			err = checkAlone(s, cfg)
		}
		var skip *servicegen.SkipError
		switch {
		case errors.Is(err, servicegen.ErrNotWorkload):
		case errors.As(err, &skip):
			fmt.Fprintln(c.stderr, d.blame(skip))
		case err != nil:
			problems = append(problems, d.blame(err))
		default:
			desired = append(desired, s)
			problems = append(problems, from.add(d, s.services...))
			warn(c.stderr, d, s.services, cfg)
		}
	}
	if cfg.services {
		desired = []set{{services: from.services}}
		problems = append(problems, from.checkTogether(cfg))
	}
	return desired, errors.Join(problems...)
}

func warn(stderr io.Writer, d document, services []*corev1.Service, cfg config) {
	for _, svc := range services {
		for _, warning := range servicegen.Warnings(svc, servicegen.ValidateOptions{ServerVersion: cfg.serverVersion}) {
			fmt.Fprintf(stderr, "Warning: %s: %s\n", d, warning)
		}
	}
}

func desiredOf(d document, cfg config) (set, error) {
	if !cfg.services {
		return generate(d, cfg)
	}
	if !isService(d) {
		return set{}, nil
	}
	svc, errs := decoder[corev1.Service]{strict: true}.decode(d.Object, nil)
	svc.Namespace = cmp.Or(svc.Namespace, cfg.namespace)
	return set{services: []*corev1.Service{svc}}, asError(errs)
}

func generate(d document, cfg config) (set, error) {
	// The accessors of an unstructured object take a mistyped value for a missing one.
	meta, metaErrs := decoder[metav1.ObjectMeta]{}.decode(d.Object["metadata"], field.NewPath("metadata"))
	d.SetNamespace(cmp.Or(meta.Namespace, cfg.namespace))
	if meta.Name == "" && meta.GenerateName != "" && (d.GetKind() == "Job" || d.GetKind() == "Pod") {
		return set{}, &servicegen.SkipError{Reason: "NoNameYet"}
	}
	if meta.Name != "" {
		for _, problem := range validation.IsDNS1123Subdomain(meta.Name) {
			metaErrs = append(metaErrs, field.Invalid(field.NewPath("metadata", "name"), meta.Name, problem))
		}
	}
	w, err := servicegen.FromObject(d.Unstructured)
	if len(metaErrs) > 0 && !errors.Is(err, servicegen.ErrNotWorkload) {
		err = asError(metaErrs)
	}
	if err != nil {
		return set{}, err
	}
	services, err := servicegen.Generate(w, servicegen.Options{ServerVersion: cfg.serverVersion})
	return set{w.Owner, services}, err
}

// checkAlone finds what is invalid whatever is live.
func checkAlone(s set, cfg config) error {
	p, err := plan.Compute(s.services, nil, cfg.planOptions(s.owner))
	return errors.Join(err, p.Err())
}

func readLive(cfg config, c console) ([]*corev1.Service, error) {
	if cfg.live == "" {
		return nil, nil
	}
	documents, err := readDocuments([]string{cfg.live}, c)
	problems := []error{err}
	live := origins{keys: sets.New[types.NamespacedName]()}
	for _, d := range documents {
		if !isService(d) {
			continue
		}
		// The server may be newer than our types.
		svc, errs := decoder[corev1.Service]{}.decode(d.Object, nil)
		svc.Namespace = cmp.Or(svc.Namespace, cfg.namespace)
		problems = append(problems, live.add(d, svc))
		if len(errs) > 0 {
			problems = append(problems, d.blame(asError(errs)))
		}
	}
	return live.services, errors.Join(problems...)
}

func isService(d document) bool { return d.GetAPIVersion() == "v1" && d.GetKind() == "Service" }
