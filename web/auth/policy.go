package auth

import (
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/pattern"
)

const (
	roleAdmin     = "role:admin"
	projectPrefix = "proj:"

	builtInPolicy = `
		p, role:readonly, *, get, *, allow
		p, role:admin, *, *, *, allow
		g, role:admin, role:readonly`
)

// policy is the RBAC lines of argocd-rbac-cm and of every project, compiled.
type policy struct {
	lines map[string][]line
	// roles lists what each user, group or role is a member of.
	roles       map[string][]string
	defaultRole string
	problems    []string
}

// line is one "p" line.
type line struct {
	resource, action, object matcher
	deny                     bool
	// project confines a line that a project's role holds to that project.
	project string
	// fields are the line's own, from its subject on.
	fields []string
}

type (
	matcher  func(string) bool
	compiler func(text string) (matcher, error)
)

func compileGlob(glob string) (matcher, error) {
	// Lists check every app, and most lines end in the only star that they have.
	if prefix, ok := strings.CutSuffix(glob, "*"); ok && !strings.ContainsAny(prefix, `*?[{\`) {
		return func(text string) bool { return strings.HasPrefix(text, prefix) }, nil
	}
	return func(text string) bool { return pattern.Match(glob, text) }, pattern.Check(glob)
}

func compileRegex(text string) (matcher, error) {
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	return func(text string) bool {
		// As in Argo CD a match may be anywhere, but a line written for "delete" must not give the permission to force one.
		if text == ForceDelete.Action {
			at := compiled.FindStringIndex(text)
			return at != nil && at[0] == 0
		}
		return compiled.MatchString(text)
	}, nil
}

func matchAll(string) bool { return true }

func equals(want string) matcher { return func(text string) bool { return text == want } }

func parsePolicy(config map[string]string, appProjects []*api.AppProject) *policy {
	p := &policy{lines: map[string][]line{}, roles: map[string][]string{}, defaultRole: strings.TrimSpace(config["policy.default"])}
	p.addText("the built-in policy", builtInPolicy, compileGlob)
	compile := compileGlob
	switch mode := strings.TrimSpace(config["policy.matchMode"]); mode {
	case "", "glob":
	case "regex":
		compile = compileRegex
	default:
		p.problems = append(p.problems, fmt.Sprintf("argocd-rbac-cm policy.matchMode: expected glob or regex, not %q; the lines are read as globs", mode))
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if strings.HasPrefix(key, "policy.") && strings.HasSuffix(key, ".csv") {
			p.addText("argocd-rbac-cm "+key, config[key], compile)
		}
	}
	for _, project := range appProjects {
		for _, role := range project.Spec.Roles {
			p.addProjectRole(project.Name, role)
		}
	}
	return p
}

func (p *policy) addText(where, text string, compile compiler) {
	for number, fields := range records(text) {
		if fields[0] == "g" && len(fields) == 3 {
			p.roles[fields[1]] = append(p.roles[fields[1]], fields[2])
		} else if err := p.addLine(fields, "", compile); err != nil {
			p.problems = append(p.problems, fmt.Sprintf("%s, line %d: %v", where, number, err))
		}
	}
}

func (p *policy) addProjectRole(project string, role api.ProjectRole) {
	subject := projectPrefix + project + ":" + role.Name
	for _, group := range role.Groups {
		p.roles[group] = append(p.roles[group], subject)
	}
	p.lines[subject] = append(p.lines[subject], line{resource: equals(projects), action: equals(GetProject.Action), object: matchAll, project: project,
		fields: []string{subject, projects, GetProject.Action, project, "allow"}})
	for _, fields := range records(strings.Join(role.Policies, "\n")) {
		var err error
		if len(fields) > 1 && fields[1] != subject {
			err = fmt.Errorf("the subject must be %s", subject)
		} else {
			err = p.addLine(fields, project, compileGlob)
		}
		if err != nil {
			p.problems = append(p.problems, fmt.Sprintf("project %s, role %s, policy %q: %v", project, role.Name, strings.Join(fields, ", "), err))
		}
	}
}

// records yields the number and the fields of each line that is neither empty nor a comment.
func records(text string) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		for i, text := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
			if text = strings.TrimSpace(text); text != "" && text[0] != '#' && !yield(i+1, splitFields(text)) {
				return
			}
		}
	}
}

// spaceAfterQuote would make the reader take the rest of the line for a part of that field.
var spaceAfterQuote = regexp.MustCompile(`"\s+,`)

// splitFields returns at least one field.
func splitFields(text string) []string {
	reader := csv.NewReader(strings.NewReader(spaceAfterQuote.ReplaceAllString(text, `",`)))
	reader.TrimLeadingSpace, reader.LazyQuotes = true, true
	fields, err := reader.Read()
	if err != nil {
		return []string{text}
	}
	for i, field := range fields {
		fields[i] = strings.TrimSpace(field)
	}
	return fields
}

// addLine adds a "p" line. One that cannot be read must not widen anyone's
// permissions, so if it may have been meant to deny, it denies everything.
func (p *policy) addLine(fields []string, project string, compile compiler) error {
	parsed, err := parseLine(fields, compile)
	if err != nil {
		if len(fields) < 2 || fields[0] == "g" || fields[len(fields)-1] == "allow" {
			return fmt.Errorf("%w; the line is ignored", err)
		}
		parsed = line{resource: matchAll, action: matchAll, object: matchAll, deny: true}
		err = fmt.Errorf("%w; %s is denied everything until the line is fixed", err, fields[1])
	}
	parsed.project, parsed.fields = project, fields[1:]
	p.lines[fields[1]] = append(p.lines[fields[1]], parsed)
	return err
}

func parseLine(fields []string, compile compiler) (line, error) {
	if len(fields) != 6 || fields[0] != "p" || (fields[5] != "allow" && fields[5] != "deny") {
		return line{}, errors.New(`expected "p, subject, resource, action, object, allow or deny" or "g, member, role"`)
	}
	var matchers [3]matcher
	for i, text := range fields[2:5] {
		var err error
		if matchers[i], err = compile(text); err != nil {
			return line{}, err
		}
	}
	return line{resource: matchers[0], action: matchers[1], object: matchers[2], deny: fields[5] == "deny"}, nil
}

// grant is the lines of one subject and of all its roles.
type grant []line

// grant gathers the lines of subjects that are judged as one.
func (p *policy) grant(subjects ...string) grant {
	var lines grant
	for i := 0; i < len(subjects); i++ {
		lines = append(lines, p.lines[subjects[i]]...)
		for _, role := range p.roles[subjects[i]] {
			if !slices.Contains(subjects, role) {
				subjects = append(subjects, role)
			}
		}
	}
	return lines
}

// allows needs one line that allows, and none that denies.
func (g grant) allows(p Permission, object string) bool {
	allowed := false
	for _, line := range g {
		if (line.project == "" || line.project == projectOf(p, object)) &&
			line.resource(p.Resource) && line.action(p.Action) && line.object(object) {
			if line.deny {
				return false
			}
			allowed = true
		}
	}
	return allowed
}

// projectOf returns the project that an object belongs to, if any.
func projectOf(p Permission, object string) string {
	switch p.Resource {
	case applications, sets, logs, repositories, clusters:
		if project, _, scoped := strings.Cut(object, "/"); scoped {
			return project
		}
	case projects:
		// A project's roles may read it, but may not give themselves tokens.
		if p == GetProject {
			return object
		}
	}
	return ""
}
