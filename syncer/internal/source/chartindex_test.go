package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	sigsyaml "sigs.k8s.io/yaml"
)

func readText(text string, piece int) (releases, error) {
	return readIndex(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))), piece, Limits{Files: 1000})
}

const sampleIndex = `apiVersion: v1
mirrors:
- &mirror [db.tgz]
entries:
  db:
  - version: 9.0.0
    urls: *mirror
  "web":
  # The newest comes first.
  - annotations:
      changes: |
        - version: 0.0.0
          web: no

    description: "The best chart,
      # 1 of all"
    dependencies:
    - name: db
      version: 9.0.0
    urls:
    - web-2.tgz
    version: 2.0.0
  - null
  -
    digest: abc
    urls: *mirror
    version: 1.0
  zoo: []
generated: "2024-01-01T00:00:00Z"
`

func TestEveryFormOfIndexGivesTheSameReleases(t *testing.T) {
	t.Parallel()
	want := releases{
		"db":  {{Version: "9.0.0", URLs: []string{"db.tgz"}}},
		"web": {{Version: "2.0.0", URLs: []string{"web-2.tgz"}}, {Version: "1.0", Digest: "abc", URLs: []string{"db.tgz"}}},
	}
	const asJSON = `{"apiVersion":"v1","entries":{"db":[{"version":"9.0.0","urls":["db.tgz"]}],"zoo":null,
		"web":[{"version":"2.0.0","urls":["web-2.tgz"]},null,{"version":"1.0","digest":"abc","urls":["db.tgz"]}]}}`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleIndex)
	for name, text := range map[string]string{
		"plain": sampleIndex, "CRLF": "\ufeff" + strings.ReplaceAll(sampleIndex, "\n", "\r\n"), "UTF-16": wide, "a document": "---\n" + sampleIndex + "...\n",
		"JSON": asJSON, "JSON after a BOM": "\ufeff\n " + asJSON, "flow style": strings.NewReplacer(`"apiVersion":"v1"`, "apiVersion: v1 ", "\t", " ").Replace(asJSON),
	} {
		for _, piece := range []int{1, indexPiece} {
			if got, err := readText(text, piece); err != nil || !cmp.Equal(got, want) {
				t.Errorf("%s in pieces of %d: %v\n%s", name, piece, err, cmp.Diff(want, got))
			}
		}
	}
}

func TestWhatIsNoIndexIsNamed(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"": "not a chart index", "<html>entries: {</html>": "not a chart index", `{"message": "no"}`: "not a chart index",
		"entries:\n  web:\n" + strings.Repeat("  - version: 1.0.0\n", 1001): "--max-files",
		sampleIndex[:strings.Index(sampleIndex, "# 1")]:                     "not valid YAML",
		"entries: [" + strings.Repeat("a", largestIndexPiece):               "cannot be read in pieces",
	} {
		if _, err := readText(text, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// This index is over the limit unless it is cut, and its first list is not one of releases.
func TestIndexIsReadInPieces(t *testing.T) {
	t.Parallel()
	entry := "  - version: 1.0.%d\n    description: " + strings.Repeat("a", 1<<16) + "\n"
	var text strings.Builder
	text.WriteString("mirrors:\n- a\nentries:\n  web:\n")
	count := largestIndexPiece>>16 + 1
	for i := range count {
		fmt.Fprintf(&text, entry, i)
	}
	if got, err := readText(text.String(), indexPiece); err != nil || len(got["web"]) != count {
		t.Errorf("got %d of %d releases, and %v", len(got["web"]), count, err)
	}
}

// indexWriter makes indexes whose texts look like the structure around them.
type indexWriter struct{ *rand.Rand }

func (w indexWriter) pick(from ...string) string { return from[w.IntN(len(from))] }

func (w indexWriter) phrase() string {
	return w.pick("# 1 of all", "- version: 6.6.6", "-", "web:", "entries:", "generated: now", "it's", `a "b`, "[{", "&a *a", "", "plain words", "|", "é: ü")
}

// description is written by hand, in the styles that libraries do not choose.
func (w indexWriter) description(indent string) string {
	lines := func(first string, indents []string, escape *strings.Replacer, last string) string {
		for range w.IntN(4) {
			first += "\n" + w.pick(indents...) + escape.Replace(w.phrase())
		}
		return first + last
	}
	anywhere := []string{"", " ", "  ", "    ", indent, indent + "  "}
	switch w.IntN(4) {
	case 0:
		return lines(`"a`, anywhere, strings.NewReplacer(`"`, `\"`), `"`)
	case 1:
		return lines(`'a`, anywhere, strings.NewReplacer(`'`, `''`), `'`)
	case 2:
		return lines(w.pick("|", ">-", "|+")+"\n"+indent+"  a", []string{indent + "  "}, strings.NewReplacer(), "")
	}
	return lines("a", []string{indent + "  "}, strings.NewReplacer(":", "", "#", ""), "")
}

func (w indexWriter) byHand() string {
	chartIndent := w.pick(" ", "  ", "    ")
	text, anchors := w.pick("", "---\n", "# An index.\n")+"apiVersion: v1\nentries:\n", 0
	for chart := range 1 + w.IntN(4) {
		text += chartIndent + fmt.Sprintf(w.pick("web%d", `"web:%d"`, "'web %d'"), chart) + ":" + w.pick("", " # A chart.") + "\n"
		item := chartIndent + w.pick("", "  ")
		for version := range w.IntN(4) {
			urls := w.pick("[a.tgz,\n"+item+"   b.tgz]", "\n"+item+"  - c.tgz", "\n"+item+"    - 'd.tgz'")
			if w.IntN(4) == 0 {
				anchors++
				urls = fmt.Sprint("&id", anchors, " ", urls)
			} else if anchors > 0 && w.IntN(3) == 0 {
				urls = fmt.Sprint("*id", 1+w.IntN(anchors))
			}
			text += item + w.pick("- ", "-\n"+item+"  ") + "description: " + w.description(item+"  ") + "\n" +
				fmt.Sprintf("%[1]s  name: web\n%[1]s  urls: %[2]s\n%[1]s  version: 1.0.%[3]d\n", item, urls, version) + w.pick("", "\n", "# - version: 7.7.7\n")
		}
	}
	return text + w.pick("", "generated: now\n", "publicKeys:\n- a\n- b\n")
}

func (w indexWriter) byLibrary() string {
	entries := map[string][]map[string]any{}
	for chart := range 1 + w.IntN(4) {
		for version := range w.IntN(4) {
			description := w.phrase()
			for range w.IntN(30) {
				description += w.pick(" ", " ", " ", "\n") + w.phrase()
			}
			name := fmt.Sprint(w.phrase(), chart)
			entries[name] = append(entries[name], map[string]any{"description": description, "digest": w.phrase(), "urls": []string{w.phrase()}, "version": fmt.Sprint("1.0.", version)})
		}
	}
	marshal := []func(any) ([]byte, error){sigsyaml.Marshal, yaml.Marshal, json.Marshal}[w.IntN(3)]
	text, _ := marshal(map[string]any{"apiVersion": "v1", "entries": entries, "generated": "now"})
	return string(text)
}

func TestGeneratedIndexesAreReadAsHelmsLibraryReadsThem(t *testing.T) {
	t.Parallel()
	const seeds = 600
	compared := 0
	for seed := range uint64(seeds) {
		w := indexWriter{rand.New(rand.NewPCG(seed, 0))}
		text := []func() string{w.byHand, w.byHand, w.byLibrary}[w.IntN(3)]()
		if w.IntN(4) == 0 {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		var whole struct{ Entries releases }
		asJSON, err := sigsyaml.YAMLToJSONStrict([]byte(text))
		if errors.Join(err, json.NewDecoder(bytes.NewReader(asJSON)).Decode(&whole)) != nil {
			continue
		}
		compared++
		want := releases{}
		for chart, list := range whole.Entries {
			if len(list) > 0 {
				want[chart] = list
			}
		}
		if got, err := readText(text, 1+w.IntN(2)*w.IntN(400)); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("seed %d: %v\n%s\n%s", seed, err, cmp.Diff(want, got), text)
		}
	}
	if compared < seeds*9/10 {
		t.Errorf("only %d of %d indexes were valid", compared, seeds)
	}
}
