package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

func FuzzEveryEncodingGivesTheSameText(f *testing.F) {
	f.Add("a: grün\r\nb: 😀\rc: 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.HasPrefix(text, "\ufeff") {
			return
		}
		want := Text([]byte(text))
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{"\ufeff" + text, little, big, string(want)} {
			if got := Text([]byte(saved)); !bytes.Equal(got, want) {
				t.Errorf("%q gives %q, want %q", saved, got, want)
			}
		}
	})
}

func FuzzValuesAreThoseThatKubernetesReads(f *testing.F) {
	f.Add([]byte("a: 1\n---\n# note\nb: [yes, 0x10, 1e3, ~]\n...\n%YAML 1.1\n--- {c: &x d, e: *x}\n"))
	f.Add([]byte("  a: 1\nb: |\n  ---\n---x: 1"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, d := range Split(text) {
			if first, _, _ := bytes.Cut(d.Text, []byte("\n")); len(first) > 0 && !bytes.Contains(bytes.Split(text, []byte("\n"))[d.line-1], first) {
				t.Errorf("%q does not begin at line %d", d.Text, d.line)
			}
			value, err := d.Parse(1 << 20)
			if err != nil {
				continue
			}
			got, err := json.Marshal(value)
			if err != nil {
				t.Errorf("%q gives what JSON cannot hold: %v", d.Text, err)
			}
			// Keys that are no strings may collide, and then either may win.
			if want, err := yaml.YAMLToJSONStrict(d.Text); err == nil && !bytes.ContainsAny(d.Text, "0123456789.\"'") && !bytes.Equal(got, want) {
				t.Errorf("%q gives %s, want %s", d.Text, got, want)
			}
		}
	})
}

// mappings returns those of a stream, as the YAML library finds them by itself.
func mappings(text []byte) (found []any, err error) {
	for decoder := yamlv2.NewDecoder(bytes.NewReader(text)); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		if _, ok := value.(map[any]any); ok {
			found = append(found, value)
		}
	}
}

func FuzzSplittingLosesNoMapping(f *testing.F) {
	f.Add("a: b\r\n--- # note\r\nc: |\n  ---\n...\n---\n\n--- {d: e}\n")
	f.Add("a: b\r---\rc: d\n")
	f.Fuzz(func(t *testing.T, saved string) {
		text := Text([]byte(saved))
		want, err := mappings(text)
		if err != nil {
			return
		}
		var got []any
		for _, d := range Split(text) {
			if _, err := d.Parse(1 << 20); err != nil {
				return // An error is no silent loss.
			}
			more, _ := mappings(d.Text)
			got = append(got, more...)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	})
}
