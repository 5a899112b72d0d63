package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"
)

// format is the -o flag.
type format struct {
	name    string
	choices []string
	printed bool
}

// formatFlag adds -o, with json, yaml and the default "wide" beside the command's own formats.
func formatFlag(cmd *cobra.Command, own ...string) *format {
	f := &format{name: "wide", choices: append([]string{"wide", "json", "yaml"}, own...)}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(f.choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.choices, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return f
}

func (f *format) Type() string   { return "format" }
func (f *format) String() string { return f.name }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("expected one of %s", strings.Join(f.choices, ", "))
	}
	f.name = name
	return nil
}

// structured reports whether the output is for a program.
func (f *format) structured() bool { return f.name == "json" || f.name == "yaml" }

// print writes value as JSON, or as one more YAML document.
func (f *format) print(w io.Writer, value any) error {
	if f.name == "yaml" {
		data, err := yaml.Marshal(value)
		if err != nil {
			return err
		}
		if f.printed {
			fmt.Fprintln(w, "---")
		}
		f.printed = true
		_, err = w.Write(data)
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// inert drops control characters, so that text from a cluster or a repository cannot control the terminal.
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// oneLine is inert text with single spaces for all white space.
func oneLine(text string) string { return strings.Join(strings.Fields(inert(text)), " ") }

// table lines up columns.
type table struct {
	out    io.Writer
	writer *tabwriter.Writer
	text   *strings.Builder
}

func newTable(w io.Writer) table {
	text := &strings.Builder{}
	return table{out: w, writer: tabwriter.NewWriter(text, 0, 0, 2, ' ', 0), text: text}
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = oneLine(cell)
	}
	fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
}

// field writes a row of a label and a value, unless that is empty.
func (t table) field(label, value string) {
	if value != "" {
		t.row(label+":", value)
	}
}

// padding is what an empty last cell leaves. Dropping the cell itself would break the column before it.
var padding = regexp.MustCompile(`(?m) +$`)

func (t table) flush() error {
	_ = t.writer.Flush() // A builder takes everything.
	_, err := io.WriteString(t.out, padding.ReplaceAllString(t.text.String(), ""))
	return err
}

var commitHash = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

func shortRevisions(revisions []string) string {
	short := slices.Clone(revisions)
	for i, revision := range short {
		if commitHash.MatchString(revision) {
			short[i] = revision[:7]
		}
	}
	return strings.Join(short, ", ")
}

func stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func span(d time.Duration) string {
	if d < 10*time.Second {
		return max(d, 0).Round(10 * time.Millisecond).String()
	}
	return duration.HumanDuration(d)
}
