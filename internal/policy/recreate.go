package policy

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
)

// ValidateRecreate checks a plan.RecreatePolicy, and reports a problem at path.
func ValidateRecreate[P ~string](recreate P, path *field.Path) field.ErrorList {
	if recreate == "" {
		return nil
	}
	return rules.OneOf(path, recreate, "Never", "IfLossless", "Always")
}
