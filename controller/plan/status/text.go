package status

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

const (
	maxNames = 3
	// maxClauses and maxClause keep a message readable, whatever the pool's size
	// and whatever a host or a registry has said.
	maxClauses = 5
	maxClause  = 1000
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

// clean makes text from elsewhere fit on one line, and unable to steer a terminal.
func clean(text string) string {
	runes := []rune(text)
	if len(runes) > maxClause {
		runes = append(runes[:maxClause], '…')
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}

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

// short abbreviates a digest as container tools do.
func short(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }

// until ends a clause about a wait whose end may be known.
func until(end time.Time) string {
	if end.IsZero() {
		return ""
	}
	return end.UTC().Format(" (until 2006-01-02 15:04:05 UTC at the latest)")
}
