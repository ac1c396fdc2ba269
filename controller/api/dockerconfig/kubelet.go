package dockerconfig

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// kubeletKey is a key as the kubelet reads it. Unlike containers/image, it matches
// wildcards in each label of a host, and a path as a prefix of text.
type kubeletKey struct {
	place
	scope  scope
	labels []string
	// rank orders the keys that match an image: the greatest is tried first.
	rank string
}

// place is the images that a key is for.
type place struct{ name, port, path string }

func (p place) isWild() bool { return strings.Contains(p.name, "*") }

// kubeletKeys returns all of c's keys, in order.
func (c Config) kubeletKeys() []kubeletKey {
	keys := make([]kubeletKey, 0, len(c.entries))
	for _, s := range slices.Sorted(maps.Keys(c.entries)) {
		keys = append(keys, kubeletKeys(s, c.entries[s])...)
	}
	return keys
}

// kubeletKeys returns all the keys under which an entry is written.
func kubeletKeys(s scope, e entry) []kubeletKey {
	keys := []kubeletKey{newKubeletKey(s, string(s))}
	for _, spelling := range e.spellings {
		keys = append(keys, newKubeletKey(s, spelling))
	}
	return keys
}

func newKubeletKey(s scope, written string) kubeletKey {
	host, repository, _ := strings.Cut(written, "/")
	// The kubelet takes this for the version of the registry's API.
	if strings.HasPrefix(repository, "v1/") || strings.HasPrefix(repository, "v2/") {
		repository = repository[len("v1/"):]
	}
	name, port, _ := strings.Cut(host, ":")
	key := kubeletKey{place: place{name: name, port: port, path: repository}, scope: s, labels: strings.Split(name, ".")}
	// Docker Hub's own key is used only when no other matches.
	if s != hubHost {
		key.rank = join(host, repository)
	}
	return key
}

// displaces reports whether k may be tried before other for an image that both
// match, without being the one for a longer path.
func (k kubeletKey) displaces(other kubeletKey) bool {
	return k.rank >= other.rank && strings.HasPrefix(other.path, k.path) &&
		k.port == other.port && slices.EqualFunc(k.labels, other.labels, labelsOverlap)
}

// labelsOverlap reports whether some label of a host matches both patterns.
func labelsOverlap(a, b string) bool {
	switch wildA, wildB := strings.Contains(a, "*"), strings.Contains(b, "*"); {
	case wildA && wildB:
		// Whatever lies between one's outer stars fits into a star of the other.
		headA, tailA := literalEnds(a)
		headB, tailB := literalEnds(b)
		return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) &&
			(strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
	case wildA:
		matched, _ := path.Match(a, b) // hostPattern admits no malformed pattern.
		return matched
	case wildB:
		return labelsOverlap(b, a)
	default:
		return a == b
	}
}

func literalEnds(pattern string) (head, tail string) {
	head, _, _ = strings.Cut(pattern, "*")
	return head, pattern[strings.LastIndex(pattern, "*")+1:]
}
