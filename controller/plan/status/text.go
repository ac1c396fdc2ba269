package status

import (
	"fmt"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
)

const (
	maxNames = 3
	// maxClauses and maxClause keep a message readable, whatever the pool's size
	// and whatever a host or a registry has said.
	maxClauses = 5
	maxClause  = 1000
	// maxMessage characters fit a condition, even with four bytes each.
	maxMessage = 8000
)

// grouping folds nodes about which the same is said, in the order of first mention.
type grouping struct {
	texts []string
	nodes map[string][]string
}

func (g *grouping) add(node, text string) {
	if g.nodes == nil {
		g.nodes = map[string][]string{}
	}
	if g.nodes[text] == nil {
		g.texts = append(g.texts, text)
	}
	g.nodes[text] = append(g.nodes[text], node)
}

func (g *grouping) String() string {
	var clauses []string
	others := 0
	for i, text := range g.texts {
		if i < maxClauses {
			clauses = append(clauses, names(g.nodes[text])+": "+clean(text))
		} else {
			others += len(g.nodes[text])
		}
	}
	if others > 0 {
		clauses = append(clauses, fmt.Sprintf("and %d more", others))
	}
	return strings.Join(clauses, "; ")
}

func names(nodes []string) string {
	if len(nodes) <= maxNames {
		return strings.Join(nodes, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(nodes[:maxNames], ", "), len(nodes)-maxNames)
}

func clean(text string) string { return v1alpha1.Fit(text, maxClause) }

// sentences joins the parts that are not empty.
func sentences(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, strings.TrimSuffix(part, "."))
		}
	}
	return strings.Join(kept, ". ")
}

// until ends a clause about a wait whose end may be known.
func until(end time.Time) string {
	if end.IsZero() {
		return ""
	}
	return end.UTC().Format(" (until 2006-01-02 15:04:05 UTC at the latest)")
}
