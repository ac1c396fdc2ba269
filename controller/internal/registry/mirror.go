package registry

import (
	"slices"
	"strings"
)

// Mirror is another place to ask about the repositories under Source. Each is a
// host[:port], with or without a path.
type Mirror struct {
	Source, Mirror string
}

// places returns where to ask, in order. Only the source knows where a tag stands now, but any place can vouch for a digest.
func (o Options) places(ref Reference) []string {
	mirrors := mirrorsOf(ref.Repository, o.Mirrors)
	if ref.Digest == "" {
		return slices.Insert(mirrors, 0, ref.Repository)
	}
	return append(mirrors, ref.Repository)
}

// mirrorsOf returns a repository's names at the mirrors that cover it, in their order.
func mirrorsOf(repository string, mirrors []Mirror) []string {
	var names []string
	for _, m := range mirrors {
		rest, found := strings.CutPrefix(repository, canonicalPrefix(m.Source))
		if found && (rest == "" || rest[0] == '/') {
			names = append(names, canonicalPrefix(m.Mirror)+rest)
		}
	}
	return names
}

func canonicalPrefix(prefix string) string {
	host, path, _ := strings.Cut(strings.ToLower(prefix), "/")
	return strings.TrimSuffix(canonicalHost(host)+"/"+path, "/")
}
