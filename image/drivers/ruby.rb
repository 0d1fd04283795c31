# Berth's driver for Ruby. The protocol is described in agent/code/interpreter.h.
# A method that the user defines hides Kernel's here too, hence the explicit receivers.

module Berth
  # Statements whose value is of no interest, or has been printed already.
  QUIET_NODES = %i[LASGN DASGN GASGN IASGN MASGN CDECL ATTRASGN OP_ASGN1 OP_ASGN2 OP_ASGN_OR
                   OP_ASGN_AND DEFN DEFS CLASS MODULE FOR].freeze
  QUIET_CALLS = %i[p pp require require_relative load include].freeze

  @requests, @replies = [[3, 'r'], [4, 'w']].map do |fd, mode|
    IO.new(fd, mode, encoding: 'UTF-8').tap { |io| io.close_on_exec = true }
  end
  @session = TOPLEVEL_BINDING.dup

  class << self
    def serve
      $stdout.sync = @replies.sync = true
      Encoding.default_external = 'UTF-8'
      $LOAD_PATH.push(Dir.pwd)
      pid = Process.pid
      Signal.trap('INT') { nil }
      @replies.puts 'done 0'
      @requests.each_line(chomp: true) do |request|
        status = public_send(*request.split(' ', 2))
        Process.exit!(status) if Process.pid != pid
        @replies.puts "done #{status}"
      end
    end

    def run(path)
      source = File.read(path)
      $PROGRAM_NAME = name = @filename || File.expand_path(File.basename(path))
      @filename = nil
      Signal.trap('INT') { Kernel.raise Interrupt, '' }
      value = @session.eval(source, name, 1)
      $stdout.puts value.inspect unless value.nil? || quiet?(source)
      0
    rescue SystemExit => e
      e.status & 0xFF
    rescue Exception => e
      report(e)
    ensure
      Signal.trap('INT') { nil }
    end

    def check(path)
      RubyVM::InstructionSequence.compile(File.read(path), 'code')
      0
    rescue SyntaxError => e
      line, message = e.message.match(/code:(\d+): (.*)/)&.captures
      @replies.puts "invalid #{line || 1} #{message || e.message.lines.first}"
      0
    end

    def saved(path)
      $LOADED_FEATURES.delete(path)
      0
    end

    def prepare(filename)
      @filename = filename unless filename.empty?
      0
    end

    def path(value)
      ENV['PATH'] = value
      0
    end

    def set(assignment)
      ENV.store(*assignment.split('=', 2))
      0
    end

    private

    def report(error)
      error.set_backtrace(error.backtrace&.reject { |frame| frame.start_with?(__FILE__) })
      text = error.is_a?(SyntaxError) ? error.message : error.full_message(highlight: false)
      STDERR.puts text.gsub("#{Dir.pwd}/", '')
      1
    end

    def quiet?(source)
      verbose, $VERBOSE = $VERBOSE, nil
      last = RubyVM::AbstractSyntaxTree.parse(source).children.last
      last = last.children.last while last.type == :BLOCK
      last.type == :FCALL ? QUIET_CALLS.include?(last.children[0]) : QUIET_NODES.include?(last.type)
    rescue SyntaxError # it parses only with the session's variables
      false
    ensure
      $VERBOSE = verbose
    end
  end
end

Berth.serve
