package kube

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

const (
	hidden = "(hidden)"
	// Shorter values would blot out ordinary words. They appear only in the places that echoes matches.
	minHidden = 4
)

// echoes matches the places where the API server quotes a value that it could not read.
var echoes = regexp.MustCompile(`(?m)(, got |cannot unmarshal number |unrecognized type: ).*$`)

// IsSecret also holds for a Secret whose apiVersion or kind is misspelt, as its values are no less secret.
func IsSecret(ref model.Ref) bool {
	return strings.EqualFold(ref.Kind, "Secret") && !strings.Contains(ref.Group, ".")
}

// hider returns a function that takes what a Secret holds out of a text. Each body is the Secret or a patch of it.
func hider(ref model.Ref, annotations []string, bodies ...[]byte) func(string) string {
	if !IsSecret(ref) {
		return func(text string) string { return text }
	}
	return func(text string) string {
		var values []string
		for _, body := range bodies {
			values = append(values, secretValues(body, annotations)...)
		}
		slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
		text = dump.ReplaceAllString(text, "Invalid value: ")
		for _, value := range values {
			text = strings.ReplaceAll(text, value, hidden)
		}
		return echoes.ReplaceAllString(text, "${1}"+hidden)
	}
}

// secretValues returns each value in every spelling that an answer may use.
func secretValues(body []byte, annotations []string) []string {
	var secret any
	_ = json.Unmarshal(body, &secret) // What is not JSON is refused unread.
	var values []string
	fields.Walk(secret, func(path fields.Path, value any) {
		public := path[0] == "metadata" || path[0] == "kind" || path[0] == "apiVersion" || path[0] == "type"
		if public && !slices.ContainsFunc(annotations, func(key string) bool { return path[len(path)-1] == key }) {
			return
		}
		switch value.(type) {
		case string, float64:
			text := fmt.Sprint(value)
			decoded, _ := base64.StdEncoding.DecodeString(text)
			for _, form := range []string{text, string(decoded), base64.StdEncoding.EncodeToString([]byte(text))} {
				values = append(values, form, strings.TrimSpace(form))
				for _, quoted := range []string{strconv.Quote(form), string(encode(form))} {
					values = append(values, quoted[1:len(quoted)-1])
				}
			}
		}
	})
	return slices.DeleteFunc(values, func(value string) bool { return len(value) < minHidden })
}
