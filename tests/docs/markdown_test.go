// Package docs_test checks that the manual keeps up with the code.
package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

var (
	codeBlock  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan   = regexp.MustCompile("`[^`\n]*`")
	heading    = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
	linkTarget = regexp.MustCompile(`(?:\]\(|(?:src|href)="|(?m:^)\[[^\]]+\]: +)([^)"\s]+)`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths
}

// anchors returns the fragments that GitHub gives a page's headings.
func anchors(page string) []string {
	var fragments []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[slug]++; seen[slug] > 1 {
			slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
		}
		fragments = append(fragments, slug)
	}
	return fragments
}

// relativeLinks returns the targets of a page's links and pictures, URLs aside.
func relativeLinks(page string) []string {
	var targets []string
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(page, ""), "")
	for _, match := range linkTarget.FindAllStringSubmatch(prose, -1) {
		if !strings.Contains(match[1], ":") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

func TestMarkdownIsReadAsGitHubReadsIt(t *testing.T) {
	page := "# A pool's `spec`, in full\n```sh\n# comment [a](code.md)\n```\n## Limits\n## Limits\n" +
		"[`b`](b.md#x) `[c](span.md)` ![d](d.svg) [e](https://example.com) <img src=\"f.svg\">\n\n[g]: g.md\n"
	assert.Equal(t, []string{"a-pools-spec-in-full", "limits", "limits-1"}, anchors(page))
	assert.Equal(t, []string{"b.md#x", "d.svg", "f.svg", "g.md"}, relativeLinks(page))
}

func TestEveryLinkResolves(t *testing.T) {
	for _, page := range append(manual(t), glob(t, "CHANGELOG.md")...) {
		for _, link := range relativeLinks(read(t, page)) {
			target := page
			file, fragment, _ := strings.Cut(link, "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); assert.NoError(t, err, "%s links to %s", page, link) && fragment != "" {
				assert.Contains(t, anchors(read(t, target)), fragment, "%s links to %s", page, link)
			}
		}
	}
}

// manual returns the README, and then all other pages.
func manual(t *testing.T) []string {
	t.Helper()
	return slices.Concat(glob(t, "README.md"), glob(t, "docs/*.md"), glob(t, "docs/*/*.md"))
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := manual(t)
	links := relativeLinks(read(t, pages[0]))
	for _, page := range pages[1:] {
		assert.Contains(t, links, strings.TrimPrefix(page, root+"/"))
	}
}

func TestTheManualStaysShort(t *testing.T) {
	words := 0
	for _, page := range manual(t) {
		words += len(strings.Fields(read(t, page)))
	}
	assert.LessOrEqual(t, words, 27_000)
}

func TestSomeTestFollowsEachPageOfCommands(t *testing.T) {
	tests := append(glob(t, "tests/e2e/*_test.go"), glob(t, "tests/integration/*_test.go")...)
	for _, page := range append(glob(t, "docs/tasks/*.md"), glob(t, "docs/tutorial.md")...) {
		if name := strings.TrimPrefix(page, root+"/docs/"); strings.Contains(read(t, page), "```sh") {
			follows := func(test string) bool { return strings.Contains(read(t, test), `"`+name+`"`) }
			assert.True(t, slices.ContainsFunc(tests, follows), "no test follows %s", name)
		}
	}
}

// The generator has to cut each from the Prometheus client's own text, which changes between its releases.
func TestEachMetricIsDescribedByPlainSentences(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `bootlace_.*").FindAllString(read(t, root+"/docs/reference/monitoring.md"), -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		assert.Regexp(t, `^[^"]*\. \|$`, row)
	}
}
