package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/labels"
)

// These keep the search short, since a pool that is scaled to zero has it in every pass.
const (
	maxSearchedRequirements = 4
	maxSearchedNodes        = 100
	maxCandidates           = 32
	maxOffered              = 3
)

// nearLabels returns labels that nodes have, and that the selector of a pool without nodes may have meant.
func (p *pass) nearLabels(pool *pool) []string {
	if pool.selector == nil {
		return nil
	}
	requirements, _ := pool.selector.Requirements()
	var near []string
	for _, requirement := range requirements[:min(len(requirements), maxSearchedRequirements)] {
		meant := requirement.Key() + "="
		if values := requirement.ValuesUnsorted(); len(values) > 0 {
			meant += values[0]
		}
		candidates := p.labelsInstead(&requirement)
		slices.SortFunc(candidates, func(a, b string) int {
			return cmp.Or(levenshtein.ComputeDistance(a, meant)-levenshtein.ComputeDistance(b, meant), cmp.Compare(a, b))
		})
		near = append(near, candidates[:min(len(candidates), maxOffered)]...)
	}
	return near
}

// labelsInstead returns the values that nodes have under the requirement's key or, if
// there is none, under a key that is nearly the same. It is empty if some node meets it.
func (p *pass) labelsInstead(requirement *labels.Requirement) (found []string) {
	add := func(key, value string) {
		if len(found) < maxCandidates && !slices.Contains(found, key+"="+value) {
			found = append(found, key+"="+value)
		}
	}
	wanted, keys := requirement.Key(), map[string]string{}
	for i, n := range p.nodes {
		if n.Object == nil {
			continue
		}
		if requirement.Matches(labels.Set(n.Object.Labels)) {
			return nil
		}
		if value, has := n.Object.Labels[wanted]; has {
			add(wanted, value)
		} else if i < maxSearchedNodes {
			maps.Copy(keys, n.Object.Labels)
		}
	}
	if len(found) > 0 {
		return found
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if strings.HasSuffix(key, "/"+wanted) || strings.HasSuffix(wanted, "/"+key) || isSlipFor(wanted, key) {
			add(key, keys[key])
		}
	}
	return found
}

// isSlipFor reports whether typed is key with two letters swapped, or one added, dropped or changed.
func isSlipFor(typed, key string) bool {
	letters := func(text string) []byte { return slices.Sorted(slices.Values([]byte(text))) }
	distance := levenshtein.ComputeDistance(typed, key)
	return distance == 1 || distance == 2 && slices.Equal(letters(typed), letters(key))
}
