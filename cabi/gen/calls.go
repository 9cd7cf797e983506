package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
)

var (
	//go:embed calls.txt
	callsText string
	//go:embed calls.h.tmpl
	callsFixture string
)

// A rule is a row of calls.txt, which explains them.
type rule struct {
	pattern *regexp.Regexp
	text    string
}

// A callable is a symbol, with what the rules are matched against.
type callable struct {
	params []string // in C
	kinds  []string // the getter of each
	works  bool     // it is in mpi.h, and can succeed
}

// A caller writes C that calls the symbols with valid arguments.
type caller struct {
	names     []string
	callables map[string]callable
	rules     map[string][]rule // by section
	used      map[string]bool
	needs     []string // the symbols that the present case uses
}

func newCaller() *caller {
	c := &caller{callables: map[string]callable{}, rules: map[string][]rule{}, used: map[string]bool{}}
	functions := readFunctions()
	for _, s := range symbols() {
		f := functions[s.entry]
		var kinds []string
		for _, p := range f.params {
			kinds = append(kinds, slices.Repeat([]string{p.get}, len(p.c))...)
		}
		c.names = append(c.names, s.Name)
		c.callables[s.Name] = callable{s.Params, kinds, !s.Removed && f.operator != "->"}
	}
	var section string
	for _, row := range rows(callsText) {
		pattern, text, isRule := strings.Cut(row, " => ")
		if !isRule {
			section = row
			continue
		}
		c.rules[section] = append(c.rules[section], rule{regexp.MustCompile(pattern), text})
	}
	return c
}

// apply returns the text of a section's first rule that matches.
func (c *caller) apply(section, subject string) string {
	for _, r := range c.rules[section] {
		if match := r.pattern.FindStringSubmatchIndex(subject); match != nil {
			return string(r.pattern.ExpandString(nil, r.text, subject, match))
		}
	}
	log.Fatalf("calls.txt has nothing in %s for %q", section, subject)
	return ""
}

var (
	callSyntax = regexp.MustCompile(`@(\w*)(?:\(([^)]*)\))?`)
	paramName  = regexp.MustCompile(`(\w+)[\[\]\d]*$`)
)

// call returns a checked call, in which the NAME=VALUE pairs of given replace the usual arguments.
func (c *caller) call(name, given string) string {
	f, known := c.callables[name]
	if !known {
		log.Fatalf("calls.txt names %q, which is not in functions.txt", name)
	}
	c.used[name] = true
	c.needs = append(c.needs, "call_"+name)
	var args []string
	for i, param := range f.params {
		_, rest, isGiven := strings.Cut(" "+given, " "+paramName.FindStringSubmatch(param)[1]+"=")
		value, _, _ := strings.Cut(rest, " ")
		if !isGiven {
			value = c.apply("[arguments]", fmt.Sprintf("%s: %s :%s", name, param, f.kinds[i]))
		}
		args = append(args, value)
	}
	return fmt.Sprintf("TRY(call_%s(%s))", name, strings.Join(args, ", "))
}

// writeCase defines the three steps of a symbol's case, and returns its entry in the list of cases.
func (c *caller) writeCase(b *source, name, recipe string) string {
	c.needs = nil
	steps := strings.Split(callSyntax.ReplaceAllStringFunc(recipe, func(text string) string {
		m := callSyntax.FindStringSubmatch(text)
		return c.call(cmp.Or(m[1], name), m[2])
	}), " | ")
	if len(steps) == 1 {
		steps = []string{"", steps[0], ""}
	}
	if len(steps) != 3 || !slices.Contains(c.needs, "call_"+name) {
		log.Fatalf("the recipe for %s must call it, and have one step or three", name)
	}
	b.line("static void before_%s(void) { %s; }", name, steps[0])
	b.line("static void repeat_%s(long n) { while (n--) { %s; } }", name, steps[1])
	b.line("static void after_%s(void) { %s; }\n", name, steps[2])
	return fmt.Sprintf("    CASE(%s, %s),", name, strings.Join(c.needs, ", "))
}

// calls returns a C header with a case for each symbol that moves data, tests or asks.
func calls() string {
	c := newCaller()
	var steps source
	var cases []string
	for _, name := range c.names {
		f := c.callables[name]
		if !f.works {
			continue
		}
		signature := fmt.Sprintf("%s(%s)", strings.TrimSuffix(name, "_c"), strings.Join(f.params, ", "))
		if recipe := c.apply("[recipes]", signature); recipe != "none" {
			cases = append(cases, c.writeCase(&steps, name, recipe))
		}
	}
	var b source
	b.line("%s%s", generated, callsFixture)
	for _, name := range c.names {
		if c.used[name] { // another library may lack the types of the rest
			b.line("DECLARE(%s, (%s))", name, list(c.callables[name].params))
		}
	}
	b.line("\n%sstatic const struct call calls[] = {\n%s\n    {0},\n};", steps.String(), strings.Join(cases, "\n"))
	return b.String()
}
