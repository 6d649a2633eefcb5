package plan

import corev1 "k8s.io/api/core/v1"

// RewriteRecord parses a record and writes it again.
func RewriteRecord(text string) (string, bool) {
	r, ok := parseRecord(text)
	return r.String(), ok
}

// MergeBothWays returns the short cut's answer and the full merge's.
func MergeBothWays(desired, live *corev1.Service, opts MergeOptions) (settled bool, full Merged, err error) {
	m, err := newMerger(opts)
	if err != nil {
		return false, Merged{}, err
	}
	full, err = m.merge(desired, live)
	return m.settled(desired, live), full, err
}
