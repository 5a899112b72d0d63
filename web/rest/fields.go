package rest

import (
	"bytes"
	"encoding/json"
	"strings"
)

// selectFields keeps of a JSON value only the paths in a list such as "items.metadata.name,items.status.health".
// A list that begins with "-" names those to drop. A path goes through arrays, and one that leads nowhere is no error.
func selectFields(data []byte, list string) ([]byte, error) {
	list, drops := strings.CutPrefix(list, "-")
	root := selection{}
	for path := range strings.SplitSeq(list, ",") {
		root.add(strings.Split(strings.TrimSpace(path), "."))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	root.apply(value, drops)
	return json.Marshal(value)
}

// selection has, for each key, what is selected below it. That is nil where all of it is.
type selection map[string]selection

func (s selection) add(path []string) {
	below, known := s[path[0]]
	switch {
	case len(path) == 1:
		s[path[0]] = nil
	case !known:
		s[path[0]] = selection{}
		s[path[0]].add(path[1:])
	case below != nil:
		below.add(path[1:])
	}
}

func (s selection) apply(value any, drops bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			s.apply(item, drops)
		}
	case map[string]any:
		for key, inner := range value {
			if below, named := s[key]; below != nil {
				below.apply(inner, drops)
			} else if named == drops {
				delete(value, key)
			}
		}
	}
}
