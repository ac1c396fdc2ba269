package dockerconfig

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MaxSize is the most bytes that an auth file may have: what a Secret can hold.
const MaxSize = 1 << 20

const (
	authsField   = "auths"
	helpersField = "credHelpers"
	storeField   = "credsStore"
)

// members is a JSON object whose values are left as they are.
type members map[string]json.RawMessage

func (m members) names() []string { return slices.Sorted(maps.Keys(m)) }

// take removes the object-valued field of that name, and returns its members.
// Like the file's other readers, it ignores the name's case.
func (m members) take(field string) (object members, found bool, err error) {
	object = members{}
	for _, name := range m.names() {
		if !strings.EqualFold(name, field) {
			continue
		}
		var part members
		if json.Unmarshal(m[name], &part) != nil {
			return nil, true, fmt.Errorf("%q is not a JSON object", field)
		}
		maps.Copy(object, part)
		delete(m, name)
		found = true
	}
	return object, found, nil
}

// decodeDocument reads a file's outer object. It never passes on an error of
// encoding/json, since those quote their input.
func decodeDocument(data []byte) (members, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the file has %d bytes, and the limit is %d", len(data), MaxSize)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var document members
	err := json.Unmarshal(data, &document)
	if err == nil && document != nil {
		return document, nil
	}
	var syntax *json.SyntaxError
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("the file is empty")
	case errors.As(err, &syntax):
		before := data[:max(syntax.Offset-1, 0)]
		line, column := 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n')
		return nil, fmt.Errorf("the file is not valid JSON at line %d, column %d; it must be UTF-8 JSON with no comment or stray comma, and under a Secret's data base64-encoded once", line, column)
	default:
		return nil, errors.New(`the file is not a JSON object such as {"auths": {...}}`)
	}
}

// decodeBase64 accepts either alphabet, wrapped lines and missing padding.
func decodeBase64(text string) (string, bool) {
	text = strings.TrimRight(strings.Join(strings.Fields(text), ""), "=")
	decoded, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		decoded, err = base64.RawURLEncoding.DecodeString(text)
	}
	return string(decoded), err == nil
}
