package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

type runCommand struct {
	Cases   []string `default:"${cases}" enum:"${cases}" help:"Cases to run, of ${enum}."`
	Engines []string `default:"${engines}" enum:"${engines}" help:"Engines to run, of ${enum}."`

	Rounds      int           `default:"3" help:"How many turns each setup gets."`
	PacedRounds int           `default:"21" help:"How many turns the paced case gets on the embedded broker. Its engines differ by less than one turn does from the next."`
	Duration    time.Duration `default:"4s" help:"How long a turn is measured. The paced and idle cases take twice as long."`
	WarmUp      time.Duration `default:"1s" help:"How long a turn runs before it is measured."`
	KafkaWarmUp time.Duration `default:"25s" help:"How long Apache Kafka is kept busy before its first turn."`
	Concurrency int           `help:"Orders under way at once in Backstep. By default it first tries a few numbers and keeps its best, as a peer always does."`
	Connections int           `default:"20" help:"Size of each of a peer's database pools. It also tries twice that."`
	Fill        int64         `default:"1000000" help:"Orders placed before the million case is measured, and rows in the large import."`
	TimeLimit   time.Duration `help:"Stop measuring after this long, and report what there is."`
	SkipAudit   bool          `help:"Leave out the audits, to save time while tuning. The figures then do not count."`

	KafkaPort int    `default:"19392" help:"The first of the three loopback ports that Apache Kafka takes."`
	Dir       string `type:"existingdir" help:"Where the data goes, on the disk to be measured. The default is the folder for temporary files."`
	Markdown  string `type:"path" placeholder:"FILE" help:"Also write the tables as Markdown."`
	Chart     string `type:"path" placeholder:"FILE" help:"Also write the rates as an SVG chart."`
	Profiles  string `type:"path" placeholder:"DIR" help:"Write a CPU profile of each setup's last turn. Backstep's command line then runs inside this program's binary."`
}

// Validate is called by kong.
func (c *runCommand) Validate() error {
	switch {
	case c.Rounds < 1 || c.PacedRounds < 1 || c.Duration <= 0 || c.WarmUp <= 0 || c.KafkaWarmUp <= 0 || c.Concurrency < 0 || c.Connections < 1 || c.TimeLimit < 0:
		return errors.New("both kinds of rounds, --duration, both warm-ups, --concurrency, --connections and --time-limit must be above zero")
	case c.Concurrency > mostUnderWay:
		return fmt.Errorf("--concurrency must be at most %d, or Backstep would refuse requests", mostUnderWay)
	case c.Fill < fewOrders:
		return fmt.Errorf("--fill must be at least %d", fewOrders)
	}
	return nil
}

// Run measures, and reports what it has even if a turn failed.
func (c *runCommand) Run(ctx context.Context) error {
	targets, setups, err := plan(c.Cases, c.Engines)
	if err != nil {
		return err
	}
	debug.SetGCPercent(relaxedGC) // The generator shares the cores with what it measures.
	b, err := newBench(c)
	if err != nil {
		return err
	}
	b.targets, b.setups = targets, setups
	if c.TimeLimit > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.TimeLimit, errors.New("the time limit was reached"))
		defer cancel()
	}

	isFilled := func(s setup) bool { return s.shape == filled }
	b.takeTurns(ctx, slices.DeleteFunc(slices.Clone(setups), isFilled))
	if slices.Contains(c.Cases, "sizes") && ctx.Err() == nil {
		b.fail("sizes", b.sizes(ctx))
	}
	if at := slices.IndexFunc(setups, isFilled); at >= 0 && ctx.Err() == nil {
		fmt.Print("\n" + b.save().text() + "\nThe million case follows.\n")
		b.fail(setups[at], b.million(ctx, setups[at]))
	}
	fmt.Print("\n" + b.save().text())
	return errors.Join(b.failures, context.Cause(ctx), b.close())
}

// takeTurns gives the setups their turns, round by round, so that a machine
// whose speed drifts treats them alike. A setup that fails once counts for nothing.
func (b *bench) takeTurns(ctx context.Context, setups []setup) {
	failed := map[setup]bool{}
	var rounds int
	for _, s := range setups {
		rounds = max(rounds, b.roundsOf(s))
	}
	for round := range rounds {
		for _, s := range setups {
			if failed[s] || round >= b.roundsOf(s) || ctx.Err() != nil {
				continue
			}
			if taken, err := b.turn(ctx, s); err == nil {
				b.measured[s] = append(b.measured[s], taken...)
			} else if ctx.Err() == nil {
				delete(b.measured, s)
				failed[s] = true
				b.fail(s, err)
			}
		}
		b.save()
	}
}

func (c *runCommand) roundsOf(s setup) int {
	if s.shape == paced && !s.kafka {
		return c.PacedRounds
	}
	return c.Rounds
}

// fail notes an error, if there is one, for the end of the run.
func (b *bench) fail(subject any, err error) {
	if err != nil {
		progress(subject, "FAILED: %v", err)
		b.failures = errors.Join(b.failures, fmt.Errorf("%v: %w", subject, err))
	}
}

// save writes the results so far to the files that were asked for.
func (b *bench) save() report {
	tables := b.measured.report(b.conditions(), b.targets, b.setups, b.width)
	if b.Markdown != "" {
		b.fail("--markdown", os.WriteFile(b.Markdown, []byte(tables.markdown()), 0o644))
	}
	if b.Chart != "" && len(b.measured) > 0 {
		svg, err := b.measured.chart()
		if err == nil {
			err = os.WriteFile(b.Chart, svg, 0o644)
		}
		b.fail("--chart", err)
	}
	return tables
}

func (c *runCommand) conditions() string {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cores, err := proc.CPUInfo(); err == nil && len(cores) > 0 && cores[0].ModelName != "" {
			processor = cores[0].ModelName
		}
	}
	text := fmt.Sprintf("%d cores of %s, %s. Medians of %d rounds of %s, with the lowest and highest in brackets.",
		runtime.NumCPU(), processor, runtime.Version(), c.Rounds, c.Duration)
	if slices.Contains(c.Cases, "paced") {
		text += fmt.Sprintf(" The paced case has %d rounds.", c.PacedRounds)
	}
	if slices.Contains(c.Cases, "million") {
		text += fmt.Sprintf(" Full tables hold %d orders.", c.Fill)
	}
	if c.SkipAudit {
		text += " NOT AUDITED."
	}
	return text
}

var began = time.Now()

func progress(subject any, format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, "%6s  %v: %s\n", time.Since(began).Round(time.Second), subject, fmt.Sprintf(format, arguments...))
}
