package text

import (
	"fmt"
)

// Count returns text such as "1 endpoint" or "2 endpoints".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
