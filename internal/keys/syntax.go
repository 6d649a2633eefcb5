package keys

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Problems is validation.IsQualifiedName, which stays the judge of anything unusual. This
// only spares an ordinary key its regular expressions.
func Problems(key string) []string {
	prefix, name, hasPrefix := strings.Cut(key, "/")
	if !hasPrefix && IsPlain(key, "-_.") {
		return nil
	}
	if hasPrefix && IsPlain(prefix, "-.") && IsPlain(name, "-_.") {
		return nil
	}
	return validation.IsQualifiedName(key)
}

// IsPlain reports whether text is up to 63 characters: words of lower-case letters
// and digits, each pair joined by one of the given punctuation marks.
func IsPlain(text, punctuation string) bool {
	inWord := false
	for i := range len(text) {
		switch c := text[i]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			inWord = true
		case inWord && strings.IndexByte(punctuation, c) >= 0:
			inWord = false
		default:
			return false
		}
	}
	return inWord && len(text) <= validation.DNS1123LabelMaxLength
}
