package plan

import (
	"slices"
	"strings"

	"github.com/distribution/reference"

	"bootlace/controller/api/v1alpha1"
)

// linkEarlier finds the pools whose verdicts bind this one.
func (p *pass) linkEarlier(later *pool) {
	for _, name := range later.spec.Rollout.After {
		if earlier := p.byName[name]; earlier != nil && sameReference(earlier, later) {
			later.promoters = append(later.promoters, earlier)
		}
	}
	if len(later.spec.Rollout.After) == 0 {
		return
	}
	visited := map[*pool]bool{later: true}
	for queue := []*pool{later}; len(queue) > 0; queue = queue[1:] {
		for _, name := range queue[0].spec.Rollout.After {
			if earlier := p.byName[name]; earlier != nil && !visited[earlier] {
				visited[earlier], later.earlier, queue = true, append(later.earlier, earlier), append(queue, earlier)
			}
		}
	}
}

// sameReference also holds while the earlier pool is pinned in place of the later one's tag.
func sameReference(earlier, later *pool) bool {
	if !earlier.hasImage() || !later.hasImage() {
		return false
	}
	theirs, ours := earlier.spec.Image.Ref, canonical(later.spec.Image.Ref)
	tag, _, _ := strings.Cut(theirs, "@")
	pin, pinned := earlier.Object.Pin()
	return canonical(theirs) == ours || tag != theirs && strings.Contains(tag[strings.LastIndex(tag, "/")+1:], ":") && canonical(tag) == ours || pinned && canonical(pin.Over) == ours
}

// canonical makes two spellings of a reference equal.
func canonical(ref string) string {
	host, rest, _ := strings.Cut(ref, "/")
	named, err := reference.ParseDockerRef(strings.ToLower(host) + "/" + rest)
	if err != nil {
		return ref
	}
	return named.String()
}

func condemnedEarlier(_ *pass, pool *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	for _, earlier := range pool.earlier {
		switch {
		case earlier.isRejected(image):
			return Hold{Detail: "was rejected by pool " + earlier.name}, true
		case slices.Contains(earlier.verdicts.Failed, image.Digest):
			return Hold{Detail: "failed in pool " + earlier.name + ". If it is sound: kubectl bootlace retry " + earlier.name}, true
		}
	}
	return Hold{}, false
}

// unpromoted goes by the stored status, so that no proof is acted on before it is safe from a crash.
func unpromoted(p *pass, pool *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	for _, name := range pool.spec.Rollout.After {
		earlier := p.byName[name]
		if earlier == nil || slices.Contains(pool.promoters, earlier) && !slices.Contains(earlier.Object.Status.CompletedDigests, image.Digest) {
			return Hold{Detail: "waits for pool " + name + " to complete it, on at least one node"}, true
		}
	}
	return Hold{}, false
}
