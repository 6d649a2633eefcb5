package rules

import (
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
)

// These give the answers of apimachinery's validation, which stays the judge of
// anything unusual. They only spare ordinary text its regular expressions, which
// are most of the cost of a validation.

// DNSLabelProblems is validation.IsDNS1123Label.
func DNSLabelProblems(text string) []string {
	if isPlain(text, "-") {
		return nil
	}
	return validation.IsDNS1123Label(text)
}

func (v Server) nameProblems(name string, isPrefix bool) []string {
	switch {
	case isPlain(name, "-") && name[0] >= 'a':
		return nil
	case v.allowsLeadingDigit():
		return apivalidation.NameIsDNSLabel(name, isPrefix)
	}
	return apivalidation.NameIsDNS1035Label(name, isPrefix)
}

func labelValueProblems(value string) []string {
	if isPlain(value, "-_.") {
		return nil
	}
	return validation.IsValidLabelValue(value)
}

func labelKeyProblems(key string) []string {
	prefix, name, hasPrefix := strings.Cut(key, "/")
	plain := isPlain(prefix, "-_.")
	if hasPrefix {
		plain = plain && isPlain(name, "-_.")
		for part := range strings.SplitSeq(prefix, ".") {
			plain = plain && isPlain(part, "-")
		}
	}
	if plain {
		return nil
	}
	return validation.IsQualifiedName(key)
}

// isPlain reports whether text is 1 to 63 lower-case letters and digits, with the
// given punctuation allowed inside.
func isPlain(text, punctuation string) bool {
	for i := range len(text) {
		c, isInside := text[i], i > 0 && i < len(text)-1
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && (!isInside || strings.IndexByte(punctuation, c) < 0) {
			return false
		}
	}
	return text != "" && len(text) <= validation.DNS1123LabelMaxLength
}
