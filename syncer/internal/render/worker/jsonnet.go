package worker

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-jsonnet"

	"headway/syncer/api"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
)

var (
	jsonnetPlace = regexp.MustCompile(`(?m)^\t(\S+):\(?(\d+):\d+`)
	// jsonnetRaise matches a line whose error has a message of the program's own making.
	jsonnetRaise = regexp.MustCompile(`\A.*\b(error|assert|assertEqual|parseInt|parseJson)\b`)
)

func (b directoryTool) jsonnet(file string) error {
	options := orEmpty(b.Source.Directory).Jsonnet
	// Later libraries win, and all of them over the app's own directory.
	search := append([]string{b.dir}, options.Libs...)
	slices.Reverse(search)
	vm := jsonnet.MakeVM()
	vm.SetTraceOut(io.Discard)
	vm.Importer(&importer{files: b.own, search: search, known: map[string]jsonnet.Contents{}})
	b.setVariables(options.ExtVars, vm.ExtVar, vm.ExtCode)
	b.setVariables(options.TLAs, vm.TLAVar, vm.TLACode)
	text, err := vm.EvaluateFile(file)
	if err != nil {
		return b.jsonnetError(file, err)
	}
	if int64(len(text)) > b.ManifestBytes {
		return document.In(file, b.errTooLarge())
	}
	value, err := document.ParseJSON([]byte(text))
	if err != nil {
		return document.In(file, err)
	}
	objects, err := objectsOfJSON(value, file)
	if err != nil {
		return err
	}
	return b.emit(objects)
}

func (b directoryTool) setVariables(variables []api.JsonnetVar, asText, asCode func(name, value string)) {
	for _, variable := range variables {
		set := asText
		if variable.Code {
			set = asCode
		}
		set(variable.Name, b.expand(variable.Value))
	}
}

// jsonnetError keeps the message and its place. The lines after them quote the source.
func (b directoryTool) jsonnetError(file string, err error) error {
	message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "RUNTIME ERROR: "), "\n")
	if place := jsonnetPlace.FindStringSubmatch(err.Error()); place != nil {
		file = place[1] + ":" + place[2]
		if code := b.statementAt(place[1], place[2]); strings.HasPrefix(err.Error(), "RUNTIME ERROR: ") && jsonnetRaise.MatchString(code) {
			message = vocabularyOf(code + " Assertion Object assertion failed").only(message)
		}
	}
	if strings.HasPrefix(message, file+":") {
		return errors.New(message)
	}
	return fmt.Errorf("%s: %s", file, message)
}

// statementAt returns the code from a line up to the next that ends with a comma or a semicolon.
func (b directoryTool) statementAt(file, line string) string {
	text, _ := b.own.text(file) // Code that is in no file, such as a variable's, has no text.
	number, _ := strconv.Atoi(line)
	var code strings.Builder
	for line := range strings.Lines(string(text)) {
		if number--; number > 0 {
			continue
		}
		code.WriteString(line)
		if line = strings.TrimSpace(line); strings.HasSuffix(line, ",") || strings.HasSuffix(line, ";") {
			break
		}
	}
	return code.String()
}

// importer resolves imports within the source's tree.
type importer struct {
	files  *tree
	search []string
	// known keeps one value for each file, as Jsonnet demands.
	known map[string]jsonnet.Contents
}

func (i *importer) Import(from, name string) (jsonnet.Contents, string, error) {
	if path.IsAbs(name) {
		return jsonnet.Contents{}, "", fmt.Errorf("import %q: %w", name, source.ErrOutside)
	}
	var refused error
	for _, dir := range append([]string{path.Dir(from)}, i.search...) {
		file := path.Join(dir, name)
		found, err := i.files.stat(file)
		if err != nil {
			refused = err
		}
		if found.Kind == source.File {
			return i.contents(file)
		}
	}
	if refused != nil {
		return jsonnet.Contents{}, "", fmt.Errorf("import %w", refused)
	}
	return jsonnet.Contents{}, "", fmt.Errorf("import %q: no such file beside the importing one, in the app's directory or in jsonnet.libs", name)
}

func (i *importer) contents(file string) (jsonnet.Contents, string, error) {
	if _, ok := i.known[file]; !ok {
		read := i.files.read
		if strings.HasSuffix(file, "sonnet") || strings.HasSuffix(file, ".json") {
			read = i.files.text
		}
		data, err := read(file)
		if err != nil {
			return jsonnet.Contents{}, "", err
		}
		i.known[file] = jsonnet.MakeContentsRaw(data)
	}
	return i.known[file], file, nil
}
