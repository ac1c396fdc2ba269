package simulation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	// hidden paths would only clutter a transcript, and implied keys add nothing to a path.
	hidden = regexp.MustCompile(`\.(name|uid|resourceVersion|creationTimestamp|lastTransitionTime|type|node|imageDigest|\w+\.observedGeneration)$|` +
		`^\.(ownerReferences|daemonEndpoints|history|seen|specFields|download|Reconciling|Stalled)\b`)
	implied = regexp.MustCompile(`^(metadata|spec|status|data|ledger.*|labels|annotations|conditions|rollout)$`)
	// imageName matches a reference or a digest, and in it the image's number.
	imageName = regexp.MustCompile(`(?:registry\.example/os@)?sha256:0?(\d+)[ab]+`)
)

func (w *world) heading(text string) {
	if w.acting = admin; w.transcript != nil {
		fmt.Fprintf(w.transcript, "== %s\n", text)
	}
}

// logf adds a line with the step, the time, and who acts.
func (w *world) logf(format string, args ...any) {
	if w.transcript != nil {
		text := imageName.ReplaceAllString(fmt.Sprintf(format, args...), "v$1")
		fmt.Fprintf(w.transcript, "%4d %s %-11s %s\n", w.steps, time.Now().UTC().Format(time.TimeOnly), w.acting, text)
	}
}

// logWrite lists the fields that a write changes. One that it removes has no value.
func (w *world) logWrite(subject string, before, after any) {
	if w.write != nil && w.write.Step != "" {
		subject = fmt.Sprint(w.write.Step, " ", subject)
	}
	had, has, changes := fields{}, fields{}, []string{}
	had.add("", string(must(json.Marshal(before))))
	has.add("", string(must(json.Marshal(after))))
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(has)), slices.Sorted(maps.Keys(had))) {
		if change := path[1:] + "=" + has[path]; has[path] != had[path] && !slices.Contains(changes, change) {
			changes = append(changes, change)
		}
	}
	w.logf("%s: %s", subject, strings.Join(changes, " "))
}

// fields has the leaves of a JSON document, by path.
type fields map[string]string

// add looks into strings that hold JSON, such as the ledger. It names a list's items by their type or node, if they have one.
func (f fields) add(path string, value any) {
	if text, _ := value.(string); strings.HasPrefix(text, "{") || text == "null" {
		check(json.Unmarshal([]byte(text), &value))
	}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, field := range value {
			if implied.MatchString(key) {
				f.add(path, field)
			} else {
				f.add(path+"."+key, field)
			}
		}
	case []any:
		for i, item := range value {
			object, _ := item.(map[string]any)
			f.add(fmt.Sprint(path, ".", cmp.Or(object["type"], object["node"], any(i+1))), item)
		}
	default:
		if !hidden.MatchString(path) {
			f[path] = fmt.Sprint(value)
		}
	}
}
