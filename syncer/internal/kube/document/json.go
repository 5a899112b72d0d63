package document

import (
	"bytes"
	"encoding/json"
	"errors"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// ParseJSON keeps whole numbers whole. Its error is a SyntaxError.
func ParseJSON(text []byte) (value any, err error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil // An empty file holds no value, as in YAML.
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, &SyntaxError{Line: 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), Problem: "invalid JSON: " + syntax.Error()}
	}
	if kjson.Unmarshal(text, &value) != nil {
		return nil, &SyntaxError{Line: 1, Problem: "invalid JSON: a number is too large"}
	}
	return value, nil
}
