package cluster

import "sync"

// maxInterned is far more than the label keys, digests and reasons that a cluster has at one time.
const maxInterned = 4096

// interner lets all nodes share one copy of the strings that they have in common.
// That halves their size, and makes the planner's comparisons ones of pointers.
// The standard library's unique would forget each string at the next collection.
type interner struct {
	mu    sync.Mutex
	known map[string]string
}

// share replaces each string by the copy that others have.
func (i *interner) share(texts ...*string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.known == nil || len(i.known) >= maxInterned {
		i.known = map[string]string{}
	}
	for _, text := range texts {
		if shared, found := i.known[*text]; found {
			*text = shared
		} else {
			i.known[*text] = *text
		}
	}
}
