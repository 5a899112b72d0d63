package generators

import (
	"strings"
	"testing"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"
)

func FuzzCountingStepsChangesNoTemplate(f *testing.F) {
	f.Add(`{{define "f"}} {{- .}}{{end}}{{range $i, $x := .list}}{{if $i}}{{break}}{{else if 1}}{{template "f" $x}}{{end}}{{else}}none{{end}}{{with .a}}{{.}}{{end}}`)
	f.Fuzz(func(t *testing.T, text string) {
		p := params{"a": "x", "list": []any{"b", "c"}}
		plain, err := template.New("").Parse(text)
		r := newRenderer(true, nil)
		if err != nil || strings.Contains(text, "slice") { // Sprig has a slice of its own.
			return
		}
		got, err := r.text(text, p)
		if err != nil && (strings.Contains(err.Error(), errEndless.Error()) || strings.Contains(err.Error(), errTooLong.Error())) {
			return
		}
		var want strings.Builder
		if errPlain := plain.Execute(&want, map[string]any(p)); (err == nil) != (errPlain == nil) || err == nil && got != want.String() {
			t.Errorf("%q gives %q, %v; want %q, %v", text, got, err, want.String(), errPlain)
		}
	})
}

func FuzzPlaceholderIsFilledAmidAnyText(f *testing.F) {
	f.Add(`{"a": {`, "{{key}}", "}} {{other}}")
	f.Fuzz(func(t *testing.T, before, value, after string) {
		r := newRenderer(false, nil)
		got, err := r.text(before+"{{ key }}"+after, params{"key": value})
		if !strings.Contains(before+" "+after, "key") && (err != nil || got != before+value+after) {
			t.Errorf("got %q, %v; want %q", got, err, before+value+after)
		}
	})
}

func FuzzSlugIsAName(f *testing.F) {
	f.Add("Feat/Über_cool & new", uint8(9), true)
	f.Fuzz(func(t *testing.T, text string, length uint8, wholeWords bool) {
		most := int(length%63) + 1
		ofName, _ := slugify(most, wholeWords, text)
		for _, got := range []string{ofName, slug(text, most, true)} {
			if len(got) > most || got != "" && len(validation.IsDNS1123Label(got)) > 0 {
				t.Errorf("%q, cut to %d, gives %q", text, most, got)
			}
		}
	})
}
