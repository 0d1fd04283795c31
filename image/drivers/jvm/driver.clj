;; Clojure: a read-eval loop whose namespace carries over from call to call.
(ns berth.driver
  (:require [clojure.main :as main])
  (:import [berth Driver Driver$Invalid Driver$Rejected]
           [clojure.lang DynamicClassLoader LineNumberingPushbackReader]
           [clojure.lang LispReader$ReaderException LispReader$Resolver RT]
           [java.io File StringReader]
           [java.nio.file Path]))

(defn- reader-of ^LineNumberingPushbackReader [source]
  (LineNumberingPushbackReader. (StringReader. source)))

(defn- forms [reader]
  (take-while #(not= % ::end) (repeatedly #(read {:eof ::end :read-cond :allow} reader))))

;; The aliases that the code would make are not known without running it, so any will do.
(def ^:private any-alias
  (reify LispReader$Resolver
    (currentNS [_] 'user)
    (resolveClass [_ name] name)
    (resolveAlias [_ name] name)
    (resolveVar [_ name] name)))

(defn- invalid [error ^LineNumberingPushbackReader reader]
  (let [message (str (ex-message (main/root-cause error)))
        start (some-> (re-find #"starting at line (\d+)" message) second parse-long)]
    (Driver$Invalid. (int (or start (:clojure.error/line (ex-data error)) (.getLineNumber reader)))
                     message)))

(defn- check [source]
  (let [reader (reader-of source)]
    (binding [*read-eval* false, *suppress-read* true, *reader-resolver* any-alias]
      (try (dorun (forms reader))
           (catch Exception error (throw (invalid error reader)))))))

(defn- describe [error name]
  (let [triage (main/ex-triage (Throwable->map error))
        place (first (filter #(= (.getFileName ^StackTraceElement %) name)
                             (.getStackTrace ^Throwable (main/root-cause error))))]
    (cond-> (main/ex-str triage)
      (and place (not= (:clojure.error/source triage) name))
      (str "\tat " name ":" (.getLineNumber ^StackTraceElement place) "\n")
      (and (= (:clojure.error/phase triage) :execution) (ex-data error))
      (str (pr-str (ex-data error))))))

(defn- show [value]
  (cond (and (var? value) (= (:name (meta value)) '-main)) (do (value) nil)
        (or (nil? value) (var? value)) nil
        :else (binding [*print-length* (or *print-length* 1000)] (pr-str value))))

(defn- run [source name]
  (let [reader (reader-of (.stripTrailing ^String source))
        ;; A form that is not a list carries no line of its own.
        evaluate #(with-bindings {Compiler/LINE (.getLineNumber reader)} (eval %))]
    (try
      (binding [*file* name, *source-path* name]
        (show (reduce #(evaluate %2) nil (forms reader))))
      (catch LispReader$ReaderException error (throw (invalid error reader)))
      (catch Exception error (throw (Driver$Rejected. (describe error name))))
      (finally (flush)))))

(defn- forget [^Path file]
  (let [path (str (.relativize (.toAbsolutePath (Path/of "" (make-array String 0))) file))
        library (-> path (.replaceFirst "\\.cljc?$" "") (.replace "/" ".") (.replace "_" "-"))]
    (dosync (alter @#'clojure.core/*loaded-libs* disj (symbol library)))))

;; Were it on the class path, Clojure would run its user.clj as it starts, and end if that failed.
(defn- add-working-folder []
  (.setContextClassLoader (Thread/currentThread)
                          (doto (DynamicClassLoader. (RT/baseLoader))
                            (.addURL (.toURL (.toURI (.getAbsoluteFile (File. ""))))))))

(defn- add-data-readers []
  (try (set! *data-readers* (#'clojure.core/load-data-readers))
       (catch Exception error (.println System/err (str "data_readers.clj: " (ex-message error))))))

(defn -main []
  (main/with-bindings
    (add-working-folder)
    (add-data-readers)
    (in-ns 'user)
    (.serve (proxy [Driver] []
              (check [source] (#'berth.driver/check source))
              (run [source name] (#'berth.driver/run source name))
              (saved [file] (run! #'berth.driver/forget (.withUsers ^Driver this file))))
            "(require 'clojure.string 'clojure.set)")))
