package dockerconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Merge returns all of platform's entries, and those of additional that neither
// the kubelet nor bootc would choose before one of them. An entry for a longer
// path, such as quay.io/team beside quay.io, is no conflict. The warnings name
// each entry that is left out.
func Merge(platform, additional Config) (merged Config, warnings []string) {
	entries := map[scope]entry{}
	maps.Copy(entries, platform.entries)
	index, forBootc := platform.keyIndex(), platform.wholeHosts()
	for _, s := range slices.Sorted(maps.Keys(additional.entries)) {
		e := additional.entries[s]
		winner, shadowed := index.shadowing(s, e)
		_, taken := platform.entries[s]
		if _, takenByURL := forBootc[s]; taken || takenByURL {
			winner, shadowed = s, true
		}
		if _, taken := forBootc[s.host()]; taken {
			e.fromURL = false // It must not stand for its whole host too.
		}
		if shadowed {
			warnings = append(warnings, fmt.Sprintf("entry %s is shadowed by the platform's %s", additional.quote(s), platform.quote(winner)))
		} else {
			entries[s] = e
		}
	}
	return Config{entries: entries}, capWarnings(warnings)
}

// quote names an entry as its author wrote it, if that is known.
func (c Config) quote(s scope) string { return quoteKey(cmp.Or(c.given[s], string(s))) }

// Over returns c laid over base, as Overlay does for a file: Lookup then gives c's
// credential for every repository that c covers, and base's for the rest.
func (c Config) Over(base Config) Config {
	c = c.forBootc()
	entries := map[scope]entry{}
	for s, e := range base.forBootc().entries {
		if _, covered := c.covering(s); !covered {
			entries[s] = e
		}
	}
	maps.Copy(entries, c.entries)
	return Config{entries: entries}
}

// Wildcards counts the keys with a wildcard in their host. Merge must compare each
// of them with every key of the other Config.
func (c Config) Wildcards() int { return len(c.keyIndex().wild) }

// keyIndex has the keys of a Config, in order, as the kubelet reads them.
type keyIndex struct {
	all, wild []kubeletKey
	// literal has the rest by place: without a wildcard, a key displaces only one for the same place.
	literal map[place][]kubeletKey
}

func (c Config) keyIndex() keyIndex {
	index := keyIndex{all: c.kubeletKeys(), literal: map[place][]kubeletKey{}}
	for _, key := range index.all {
		if key.isWild() {
			index.wild = append(index.wild, key)
		} else {
			index.literal[key.place] = append(index.literal[key.place], key)
		}
	}
	return index
}

// shadowing returns the scope of a key that the kubelet would put behind the entry.
func (index keyIndex) shadowing(s scope, e entry) (scope, bool) {
	for _, key := range kubeletKeys(s, e) {
		candidates := [][]kubeletKey{index.wild, index.literal[key.place]}
		if key.isWild() {
			candidates = [][]kubeletKey{index.all}
		}
		for _, keys := range candidates {
			if i := slices.IndexFunc(keys, key.displaces); i >= 0 {
				return keys[i].scope, true
			}
		}
	}
	return "", false
}
