package apiserver

import (
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/svckit/svckit/internal/keys"
)

// These give the answers of apimachinery's validation, which stays the judge of
// anything unusual. They only spare ordinary text its regular expressions, whose
// cost BenchmarkSyntax shows.

// DNSLabelProblems is validation.IsDNS1123Label.
func DNSLabelProblems(text string) []string {
	if keys.IsPlain(text, "-") {
		return nil
	}
	return validation.IsDNS1123Label(text)
}

// PortNameProblems is validation.IsValidPortName.
func PortNameProblems(name string) []string {
	const longest = 15
	if keys.IsPlain(name, "-") && name[0] >= 'a' && len(name) <= longest {
		return nil
	}
	return validation.IsValidPortName(name)
}

func (v Version) nameProblems(name string, isPrefix bool) []string {
	switch {
	case keys.IsPlain(name, "-") && name[0] >= 'a':
		return nil
	case v.allowsLeadingDigit():
		return apivalidation.NameIsDNSLabel(name, isPrefix)
	}
	return apivalidation.NameIsDNS1035Label(name, isPrefix)
}

// storedNameProblems is the check of a name that the server holds already. It has
// only to be one that some version accepts, and a generateName to fit in a URL's path.
func storedNameProblems(name string, isPrefix bool) []string {
	if !isPrefix {
		return DNSLabelProblems(name)
	}
	if strings.ContainsAny(name, "/%") {
		return []string{"may not contain '/' or '%'"}
	}
	return nil
}

func labelValueProblems(value string) []string {
	if keys.IsPlain(value, "-_.") {
		return nil
	}
	return validation.IsValidLabelValue(value)
}
