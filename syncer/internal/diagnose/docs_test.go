package diagnose_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDocsListEveryCause(t *testing.T) {
	repository := os.DirFS("../../..")
	page, err := fs.ReadFile(repository, "docs/stuck.md")
	if err != nil {
		t.Fatal(err)
	}
	code, found := regexp.MustCompile(`(?:\bCode: +|\b(?:code|cause)[A-Z]\w* += )"(\w+)"`), 0
	err = fs.WalkDir(repository, "syncer", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(repository, name)
		for _, match := range code.FindAllStringSubmatch(string(source), -1) {
			if found++; !strings.Contains(string(page), "`"+match[1]+"`") {
				t.Errorf("docs/stuck.md lacks the cause %s of %s", match[1], name)
			}
		}
		return err
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d codes: %v", found, err)
	}
}
