package architecture

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*?)\r?$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Parallel()
	root := os.DirFS("../..")
	read := func(name string) string {
		text, err := fs.ReadFile(root, name)
		if err != nil {
			t.Fatal(err)
		}
		return codeBlock.ReplaceAllString(string(text), "")
	}
	pages, err := fs.Glob(root, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		if path.Dir(page) == "docs" && !strings.Contains(read("README.md"), "("+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
		for _, found := range link.FindAllStringSubmatch(read(page), -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = path.Join(path.Dir(page), found[1])
			}
			isAnchor := func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}
			if _, err := fs.Stat(root, target); err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(target), -1), isAnchor) {
				t.Errorf("%s links to %s#%s, which does not exist", page, target, anchor)
			}
		}
	}
}
