// Package names shortens and hashes. Its results are stored in clusters as
// names and label values, so they must never change.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// MaxLength is the limit on a Service name, a namespace and a label value.
	MaxLength = 63

	suffixLength = 16
)

// Hash returns the first n hex digits, at most 64, of the SHA-256 of the parts.
// Each part is preceded by its length, so no two lists share an encoding.
func Hash(n int, parts ...string) string {
	encoded := make([]byte, 0, 256)
	for _, part := range parts {
		encoded = strconv.AppendInt(encoded, int64(len(part)), 10)
		encoded = append(encoded, ':')
		encoded = append(encoded, part...)
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:(n+1)/2])[:n]
}

// Sum is a quick digest, for noticing a change. It is no defence against a chosen
// collision. It is FNV-1a over the parts, each followed by its length, and then
// mixed as in SplitMix64 so that sums can be added up.
func Sum(parts ...string) uint64 {
	const offset, prime = 0xcbf29ce484222325, 0x100000001b3
	sum := uint64(offset)
	for _, part := range parts {
		for i := range len(part) {
			sum = (sum ^ uint64(part[i])) * prime
		}
		sum = (sum ^ uint64(len(part))) * prime
	}
	sum = (sum ^ sum>>30) * 0xbf58476d1ce4e5b9
	sum = (sum ^ sum>>27) * 0x94d049bb133111eb
	return sum ^ sum>>31
}

// SumEntries is a digest of a map, whatever its order.
func SumEntries(entries map[string]string) (sum uint64) {
	for key, value := range entries {
		sum += Sum(key, value)
	}
	return sum
}

// Fit returns name if every supported server takes it for a Service, and its
// hashed form otherwise.
func Fit(name string) string {
	if len(name) <= MaxLength && readable(name) == name {
		return name
	}
	return Hashed(name, name)
}

// Hashed returns a valid Service name that starts with as much of stem as fits
// and ends in a hash of the identity.
func Hashed(stem string, identity ...string) string {
	stem = readable(stem)
	stem = strings.TrimRight(stem[:min(len(stem), MaxLength-suffixLength-1)], "-")
	return stem + "-" + Hash(suffixLength, identity...)
}

// readable returns the DNS-1035 label, of any length, that is nearest to s.
func readable(s string) string {
	s = strings.Trim(strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		}
		return '-'
	}, s), "-")
	switch {
	case s == "":
		return "svc"
	case s[0] <= '9':
		return "svc-" + s
	}
	return s
}

// OwnerIDLength is the length of an [OwnerID].
const OwnerIDLength = 24

// OwnerID returns a hash that stands for an owner across API versions and re-creations.
func OwnerID(cluster string, kind schema.GroupKind, namespace, name string) string {
	return Hash(OwnerIDLength, cluster, kind.Group, kind.Kind, namespace, name)
}

// SharerSuffix returns what ends the keys that an owner keeps on a Service that it shares.
func SharerSuffix(ownerID string) string { return "." + ownerID }
